"""The vendor's attention kernel in the model's own order of axes, which saves ten transposes in each layer."""

import functools
from typing import Any

from mindspore import nn
from mindspore.ops.operations.nn_ops import FlashAttentionScore

from ..._mindspore import splits_graphs
from ..rules import Members, is_untouched
from ..view import View, borrowed, view
from .layouts import layout, layouts_of

_SETTINGS = (
    "head_num",
    "keep_prob",
    "scale_value",
    "pre_tokens",
    "next_tokens",
    "inner_precise",
    "sparse_mode",
)


def attributes(cell: nn.Cell, *_: Any) -> Members:
    """The cell's own code handles SBH, but its config never selects it."""
    settings = {name: getattr(cell.flash_attention, name) for name in _SETTINGS}
    kernel = FlashAttentionScore(input_layout="SBH", **settings)
    if splits_graphs():
        shared = layout("None", "dp", "None" if cell.use_mqa else "tp")
        kernel.shard((layout("None", "dp", "tp"), shared, shared, *layouts_of(cell.flash_attention)[3:]))
    return {"input_layout": "SBH", "flash_attention": kernel}


@functools.cache
def _kernel(*settings: Any) -> FlashAttentionScore:
    return FlashAttentionScore(input_layout="SBH", **dict(zip(_SETTINGS, settings, strict=True)))


class _InSbh(View):
    input_layout = "SBH"

    @property
    def flash_attention(self) -> FlashAttentionScore:
        """Tensor parallelism gives the cell a kernel with fewer heads, after the patch."""
        return _kernel(*(getattr(self.cell.flash_attention, name) for name in _SETTINGS))


def eager_attributes(cell: nn.Cell, *_: Any) -> Members:
    return {"_joined": view(cell, _InSbh, borrowed(cell, "construct"))}


def eager_members(*_: Any) -> Members:
    def construct(self: nn.Cell, *args: Any, **kwargs: Any) -> Any:
        """Context parallelism adds hooks that change the layout, and recomputation may wrap the kernel."""
        if is_untouched(self, self) and isinstance(self.flash_attention, FlashAttentionScore):
            return self._joined.construct(*args, **kwargs)
        return self._unfused_construct(*args, **kwargs)

    return {"construct": construct}
