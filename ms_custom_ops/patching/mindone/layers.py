"""What takes the place of a family's rotation, MLP and norm."""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor

from ...ops.rms_norm import rms_norm
from ...ops.rope import rope_qk
from ...ops.swiglu import geglu, swiglu, swiglu_packed
from ...runtime.staging import narrow, widen
from .families import Family


def rotation(backend: str | None) -> Callable[..., Any]:
    def rotate(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, _unused: Any = None) -> tuple[Tensor, Tensor]:
        if cos.dtype != q.dtype:
            cos, sin = widen(cos), widen(sin)
        return rope_qk(q, k, cos, sin, layout="BHSD", backend=backend)

    return rotate


def mlp(family: Family, gate: str, backend: str | None) -> Callable[..., Any]:
    """The projections are called as cells, so their adapters and hooks work."""
    gated = geglu if gate == "geglu" else swiglu

    def separate(self: Any, x: Tensor) -> Tensor:
        return self.down_proj(gated(self.gate_proj(x), self.up_proj(x), backend=backend))

    def packed(self: Any, hidden_states: Tensor) -> Tensor:
        return self.down_proj(swiglu_packed(self.gate_up_proj(hidden_states), backend=backend))

    return packed if family.packed else separate


def norm(family: Family, backend: str | None) -> Callable[..., Any]:
    eps_name, offset, promotes = family.eps, family.offset, family.promotes

    def construct(self: Any, hidden_states: Tensor) -> Tensor:
        eps = getattr(self, eps_name)
        if self.weight.dtype == hidden_states.dtype:
            return rms_norm(hidden_states, self.weight, eps, offset=offset, backend=backend)
        normed = rms_norm(widen(hidden_states), widen(self.weight), eps, offset=offset, backend=backend)
        return normed if promotes else narrow(normed, hidden_states.dtype)

    return construct
