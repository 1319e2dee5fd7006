"""The SwiGLU and GeGLU layers."""

from mindspore import Tensor

from ..ops.swiglu import geglu, swiglu
from .base import Leaf


class SwiGLU(Leaf):
    """silu(gate) * up, or the clamped form that `swiglu` describes."""

    # Also for layers that were pickled without them.
    alpha: float = 1.0
    limit: float | None = None
    up_offset: float = 0.0

    def __init__(
        self,
        backend: str | None = None,
        *,
        alpha: float = 1.0,
        limit: float | None = None,
        up_offset: float = 0.0,
    ) -> None:
        super().__init__(backend)
        self.alpha, self.limit, self.up_offset = alpha, limit, up_offset

    def construct(self, gate: Tensor, up: Tensor) -> Tensor:
        return swiglu(
            gate, up, alpha=self.alpha, limit=self.limit, up_offset=self.up_offset, backend=self.backend
        )


class GeGLU(Leaf):
    """gelu(gate) * up, with GELU in its tanh form."""

    def construct(self, gate: Tensor, up: Tensor) -> Tensor:
        return geglu(gate, up, backend=self.backend)
