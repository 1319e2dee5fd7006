"""`model.shard`: a table of the cells to put in place, for MindSpore's semi_auto_parallel."""

from collections.abc import Callable
from typing import Any

from mindspore import nn

from .._mindspore import cells, recompute
from ..layers.base import is_as_built
from ..layers.dense import DENSE
from ..layers.lora import LoRA
from ..layers.rms_norm import RMSNorm
from ..layers.rope import RotaryEmbedding
from ..layers.swiglu import GeGLU, SwiGLU
from ..parallel.per_device import OnParts
from .cells import CausalAttention, HeadProduct, ResidualAdd
from .fusions import fuses_head
from .split_cells import (
    Layouts,
    SplitAdd,
    SplitEmbedding,
    SplitLoRA,
    SplitLoss,
    SplitNorm,
    SplitProjection,
    SplitRotary,
)
from .tokens import Documents, Embedding, NextTokenLoss

_PROJECTION = (*DENSE, LoRA)


def _projection(cell: nn.Cell, layouts: Layouts, by_outputs: bool) -> nn.Cell:
    return (SplitLoRA if isinstance(cell, LoRA) else SplitProjection)(cell, layouts, by_outputs)


# The names of cells, the classes that they may have, and what takes their place.
_TABLE: list[tuple[str, Any, Callable[[Any, Layouts], nn.Cell]]] = [
    ("documents", Documents, lambda cell, at: OnParts(cell, at.by_batch)),
    ("embed_tokens", Embedding, SplitEmbedding),
    ("input_layernorm post_attention_layernorm norm", RMSNorm, lambda cell, at: SplitNorm(cell, at.by_tokens)),
    ("q_norm k_norm", RMSNorm, lambda cell, at: SplitNorm(cell, at.by_batch)),
    ("q_proj k_proj v_proj gate_proj up_proj lm_head", _PROJECTION, lambda cell, at: _projection(cell, at, True)),
    ("o_proj down_proj", _PROJECTION, lambda cell, at: _projection(cell, at, False)),
    ("rotary_emb", RotaryEmbedding, SplitRotary),
    ("attend swiglu", (CausalAttention, SwiGLU, GeGLU), lambda cell, at: OnParts(cell, at.by_batch)),
    ("add", ResidualAdd, SplitAdd),
    ("head_product", HeadProduct, lambda cell, at: OnParts(cell, [at.hidden, at.table], at.by_batch)),
    ("next_token_loss", NextTokenLoss, SplitLoss),
]  # fmt: skip
_BY_NAME = {name: (kinds, make) for names, kinds, make in _TABLE for name in names.split()}


class Sharding:
    """`shard`, for a language model."""

    def shard(
        self: Any,
        mesh: Any,
        *,
        data: str | None = None,
        tensor: str | None = None,
        sequence_parallel: bool = False,
    ) -> None:
        """Split the model for a graph under semi_auto_parallel. `data` and `tensor` name axes of the Layout."""
        layouts = Layouts(mesh, data, tensor, sequence_parallel)
        _check(self, layouts)
        places = [
            (path, owner, name, cell)
            for path, owner in {"": self, **cells.descendants(self)}.items()
            for name, cell in owner.name_cells().items()
            if name in _BY_NAME and not (name == "lm_head" and fuses_head(self))  # `head_product` reads that
        ]
        for path, _, name, cell in places:
            if not isinstance(cell, _BY_NAME[name][0]):
                raise _unknown(f"{path}.{name}".lstrip("."), f"is a {type(cell).__name__}")
        for _, owner, name, cell in places:
            split = _BY_NAME[name][1](cell, layouts)
            split.add_flags(**cell.get_flags())  # training mode, and the precision that `to_float` set
            for _, each in split.cells_and_names():
                recompute.recompute_with(owner, each)
            owner.insert_child_to_cell(name, split)  # an assignment would rename the parameters
        cells.forget_graphs(self)


def _check(model: Any, layouts: Layouts) -> None:
    for key in ("num_key_value_heads", "intermediate_size", "vocab_size"):
        if (size := getattr(model.config, key)) % layouts.parts:
            raise ValueError(f"shard: {key} is {size}, which {layouts.parts} devices cannot share")
    if isinstance(model.documents, OnParts):
        raise ValueError("shard: this model has been split already")
    for path, cell in cells.descendants(model).items():
        if not (is_as_built(cell, beside=cell) or is_as_built(cell, *DENSE, beside=cell)):
            raise _unknown(path, "has a hook or is a cell of yours")
        if getattr(cell, "activation", None) is not None:
            raise _unknown(path, "has an activation")


def _unknown(path: str, reason: str) -> ValueError:
    return ValueError(f"shard: {path} {reason}, so its layouts are unknown")
