"""`rms_norm_rope_qk` in place of an attention's q_norm, k_norm and rotation.

mindone's own code runs on a view whose norms do nothing. Their weights reach the rotation beside cos.
"""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, nn

from ...ops.rms_norm_rope import rms_norm_rope_qk
from ...runtime.staging import at_compile_time, narrow, widen
from ..rules import Members, is_untouched, stock_class
from ..view import View
from .families import Family


class WithoutNorms(View):
    def q_norm(self, q: Tensor) -> Tensor:
        return q

    def k_norm(self, k: Tensor) -> Tensor:
        return k


def rotation(family: Family, backend: str | None) -> Callable[..., Any]:
    offset, promotes = family.offset, family.promotes

    def rotate(q: Tensor, k: Tensor, cos_and_norms: Any, sin: Tensor) -> tuple[Tensor, Tensor]:
        cos, q_weight, k_weight, eps = cos_and_norms
        dtype = q.dtype
        if q_weight.dtype != dtype:
            q, k, q_weight, k_weight = widen(q), widen(k), widen(q_weight), widen(k_weight)
        if cos.dtype != q.dtype:
            cos, sin = widen(cos), widen(sin)
        q, k = rms_norm_rope_qk(
            q, k, q_weight, k_weight, cos, sin, eps=eps, offset=offset, layout="BHSD", backend=backend
        )
        return (q, k) if promotes else (narrow(q, dtype), narrow(k, dtype))

    return rotate


def has_stock_norms(family: Family, cell: nn.Cell) -> bool:
    kind, norms = stock_class(cell).removesuffix("Attention") + "RMSNorm", (cell.q_norm, cell.k_norm)
    stock = all(stock_class(norm) == kind and is_untouched(norm, cell) for norm in norms)
    return stock and len({(getattr(norm, family.eps), norm.weight.dtype) for norm in norms}) == 1


def members(family: Family) -> Members:
    """For a cell that has its view as `_joined`, and its other `construct` as `_apart`."""
    eps_name = family.eps

    @at_compile_time
    def may_join(cell: nn.Cell) -> bool:
        """Asked at each call or compilation, since hooks may come after the patch."""
        return is_untouched(cell, cell) and has_stock_norms(family, cell)

    def construct(self: Any, *args: Any, **kwargs: Any) -> Any:
        joins = len(args) == 0 and may_join(self)  # a decoder layer names every argument
        for name in ("past_key_value", "past_key_values"):  # a cache is handed cos
            joins = joins and (name not in kwargs or kwargs[name] is None)
        return self._together(**kwargs) if joins else self._apart(*args, **kwargs)

    def _together(self: Any, position_embeddings: Any, **kwargs: Any) -> Any:
        cos, sin = position_embeddings
        cos_and_norms = (cos, self.q_norm.weight, self.k_norm.weight, getattr(self.q_norm, eps_name))
        return self._joined.construct(position_embeddings=(cos_and_norms, sin), **kwargs)

    return {"construct": construct, "_together": _together}
