"""The vendor's attention kernel in the model's own order of axes, which saves ten transposes in each layer."""

from typing import Any

from mindspore import nn
from mindspore.ops.operations.nn_ops import FlashAttentionScore

from ..._mindspore import splits_graphs
from ..rules import Members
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
