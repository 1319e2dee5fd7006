"""RMSNorm, alone and joined to the residual sum before the MLP."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ...ops.rms_norm import add_rms_norm, rms_norm
from ...runtime.staging import AtCompileTime, widen
from ..rules import Members, Operators
from ..view import View, borrowed, view
from .layouts import layouts_of, split

# In PyNative mode a weight of a parallel job is a DTensor, and the cell works on its local part.
_is_distributed = AtCompileTime("is_distributed", lambda weight: hasattr(weight, "to_local"), lambda _: False)


def local(weight: Tensor) -> Tensor:
    return weight.to_local() if _is_distributed(weight) else weight


def weight_for(x: Tensor, weight: Tensor) -> Tensor:
    part = local(weight)
    return part if part.dtype in (x.dtype, ms.float32) else widen(part)


def norm_members(_: Any, __: Operators, backend: str | None) -> Members:
    def construct(self: Any, x: Tensor) -> Tensor:
        return self._fused(x, weight_for(x, self.weight), self.eps, backend=backend)

    return {"construct": construct}


def eager_norm_members(_: Any, __: Operators, backend: str | None) -> Members:
    """The vendor's kernel takes a view, such as a part of latent attention's projection. Ours would need a copy."""

    def construct(self: Any, x: Tensor) -> Tensor:
        if not x.is_contiguous():
            return self._unfused_construct(x)
        return rms_norm(x, weight_for(x, self.weight), self.eps, backend=backend)

    return {"construct": construct}


def norm_attributes(cell: nn.Cell, *_: Any) -> Members:
    return {"_fused": split(rms_norm, lambda: layouts_of(cell.norm))}


class _Layer(View):
    """The first sum gives [normed, sum], which the layer hands both to the norm and to the second sum."""

    def add(self, residual: Any, update: Tensor) -> Any:
        if isinstance(residual, list):
            return self.cell.add(residual[1], update)
        norm = self.cell.pre_mlp_layernorm
        if residual.dtype != update.dtype:
            total = self.cell.add(residual, update)
            return [norm(total), total]
        weight = weight_for(update, norm.weight)
        normed, total = self.fused(update, residual, weight, norm.eps, backend=self.backend)
        return [normed, total]

    def pre_mlp_layernorm(self, both: list[Tensor]) -> Tensor:
        return both[0]

    def cast(self, x: Any, dtype: Any) -> Any:
        """With `fp32_residual_connection`, which has made the first sum float32 already."""
        return x if isinstance(x, list) else self.cell.cast(x, dtype)


LAYER_PARTS = ("pre_mlp_layernorm", "pre_cross_attn_layernorm", "cross_attention")


def layer_attributes(cell: nn.Cell, _: Operators, backend: str | None) -> Members:
    def layouts() -> Any:
        x, weight = layouts_of(cell.pre_mlp_layernorm.norm)
        return x, x, weight

    fused = split(add_rms_norm, layouts)
    return {
        "_joined": view(
            cell, _Layer, borrowed(cell, "construct"), fused=fused, backend=backend, passes_over=LAYER_PARTS
        )
    }
