"""`model.shard`: the layout of each operator in the model, for MindSpore's semi_auto_parallel.

The forward pass stays as it is, and each operator runs on a device's parts of its tensors. MindSpore splits the
weights and the optimiser's state, moves tensors between layouts, and sums the gradients. The sums within an operator
are written here: its parallel pass mishandles the two reshapes in a row that would surround a split MatMul.
"""

import functools
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops
from mindspore.parallel import Layout

from ..layers.base import OwnPrecision, is_as_built
from ..layers.lora import LoRA
from ..layers.rms_norm import RMSNorm
from ..ops.losses.cross_entropy import cross_entropy
from ..ops.losses.linear_cross_entropy import linear_cross_entropy
from ..ops.losses.log_probs import head_log_probs
from ..ops.matmul import linear, matmul
from ..ops.rms_norm import add_rms_norm, rms_norm
from ..parallel.layouts import group_along
from ..parallel.per_device import OnParts
from ..parallel.sharded import sharded
from ..runtime.axes import Axes
from ..runtime.staging import narrow
from .tokens import NextTokenLoss, embedding_rows, next_labels

_WHOLE = "None"


class _Layouts:
    """The batch is split over `data`. Heads, the MLP's columns and the vocabulary are split over `tensor`."""

    def __init__(self, mesh: Layout, data: str | None, tensor: str | None, sequence_parallel: bool) -> None:
        if not isinstance(mesh, Layout):
            raise TypeError(f"shard: mesh is {mesh!r}, but needs to be a mindspore.parallel.Layout")
        described = mesh(_WHOLE).to_dict()
        sizes = dict(zip(described["alias_name"], described["device_matrix"], strict=True))
        for argument, name in (("data", data), ("tensor", tensor)):
            if name is not None and (name not in sizes or data == tensor):
                raise ValueError(f"shard: {argument} is {name!r}, but needs its own axis among {list(sizes)}")
        if ms.get_context("device_target") == "CPU":
            raise RuntimeError("shard: MindSpore splits a model only over NPUs")
        if sequence_parallel and tensor is None:
            raise ValueError("shard: sequence_parallel splits tokens over the `tensor` axis, so it needs one")
        self.mesh, self.parts = mesh, sizes.get(tensor, 1)
        self.data, self.tensor = data or _WHOLE, tensor or _WHOLE
        self.rows, self.table = mesh(self.data, _WHOLE), mesh(self.tensor, _WHOLE)
        self.sequence_parallel, self.hidden = sequence_parallel, mesh(self.data, _WHOLE, _WHOLE)
        self.stream = (
            mesh(self.data, self.tensor, _WHOLE) if sequence_parallel else self.hidden
        )  # the residual one

    @functools.cached_property
    def group(self) -> tuple[Any, ...] | None:
        """The devices along the `tensor` axis; see `groups.Group`."""
        return group_along(Axes({"table": "VH"}, ()), {"table": self.table}, "V")

    def adder(self, scatter: bool) -> Callable[[Tensor], Tensor]:
        """Sums [B, S, H] over the `tensor` axis. With `scatter`, each device keeps its part of the sequence."""
        if self.group is None:
            return _unchanged
        if not scatter:
            return ops.AllReduce(group=self.group[0])
        reduce_scatter = ops.ReduceScatter(group=self.group[0])

        def scattered(x: Tensor) -> Tensor:
            return ops.transpose(reduce_scatter(ops.transpose(x, (1, 0, 2))), (1, 0, 2))

        return scattered

    def whole(self, rank: int) -> Layout:
        return self.mesh(*[_WHOLE] * rank)

    def by_batch(self, shape: tuple[int, ...]) -> Layout:
        """For ids and positions, which may be one row for all; for the MLP's columns; and for heads."""
        if len(shape) == 1 or (len(shape) == 2 and shape[0] == 1):
            return self.whole(len(shape))
        return self.mesh(*(self.data, _WHOLE, self.tensor, _WHOLE)[: len(shape)])

    def by_tokens(self, shape: tuple[int, ...]) -> Layout:
        return self.stream if len(shape) == 3 else self.whole(1)


def _unchanged(x: Tensor) -> Tensor:
    return x


def shard(model: Any, head_is_a_matrix: bool, *layout: Any) -> None:
    layouts, trunk, config = _Layouts(*layout), model.model, model.config
    for key in ("num_key_value_heads", "intermediate_size", "vocab_size"):
        if getattr(config, key) % layouts.parts:
            raise ValueError(
                f"shard: {key} is {getattr(config, key)}, which {layouts.parts} devices cannot share"
            )
    if isinstance(model.documents, OnParts):
        raise ValueError("shard: this model has been split already")
    for name, cell in model.cells_and_names():
        known = is_as_built(cell, beside=cell) or is_as_built(cell, nn.Dense, beside=cell)
        if not (known or cell is model or "_recompute_cell" in name):
            raise ValueError(f"shard: {name} has a hook or is a cell of yours, so its layouts are unknown")

    model.documents = OnParts(model.documents, layouts.by_batch)
    _split_embedding(trunk.embed_tokens, layouts)
    for block in trunk.layers:
        _split_block(block, layouts)
    _split_norm(trunk.norm, layouts.by_tokens)
    if not head_is_a_matrix:
        _split_projection(model.lm_head, layouts, by_outputs=True)
    model.head_product = OnParts(matmul, [layouts.hidden, layouts.table], layouts.by_batch)
    _split_loss(model.next_token_loss, layouts)


def _split_block(block: Any, layouts: _Layouts) -> None:
    attention, mlp = block.self_attn, block.mlp
    for norm in (block.input_layernorm, block.post_attention_layernorm):
        _split_norm(norm, layouts.by_tokens)
    for norm in (attention.q_norm, attention.k_norm) if attention.qk_norm else ():
        _split_norm(norm, layouts.by_batch)
    for projection in (attention.q_proj, attention.k_proj, attention.v_proj, mlp.gate_proj, mlp.up_proj):
        _split_projection(projection, layouts, by_outputs=True)
    for projection in (attention.o_proj, mlp.down_proj):
        _split_projection(projection, layouts, by_outputs=False)
    attention.rotary_emb = _SplitRotary(attention.rotary_emb, layouts)
    attention.attend = OnParts(attention.attend, layouts.by_batch)
    mlp.swiglu, mlp.fuse_projections = OnParts(mlp.swiglu, layouts.by_batch), False
    block.add = OnParts(block.add, layouts.by_tokens)


class _SplitRotary(OwnPrecision):
    def __init__(self, rotary: nn.Cell, layouts: _Layouts) -> None:
        super().__init__()

        def with_norms(
            q: Tensor, k: Tensor, positions: Any, q_weight: Any, k_weight: Any, eps: float, offset: float
        ) -> Any:
            return rotary(q, k, positions, norms=(q_weight, k_weight, eps, offset))

        self.alone, self.with_norms = OnParts(rotary, layouts.by_batch), OnParts(with_norms, layouts.by_batch)

    def construct(self, q: Tensor, k: Tensor, positions: Tensor | None, norms: Any = None) -> Any:
        return self.alone(q, k, positions) if norms is None else self.with_norms(q, k, positions, *norms)


def _split_projection(cell: Any, layouts: _Layouts, by_outputs: bool) -> None:
    """Split by outputs, each device has its own columns. Split by inputs, the devices' products are summed."""
    mesh = layouts.mesh
    inputs, outputs = (_WHOLE, layouts.tensor) if by_outputs else (layouts.tensor, _WHOLE)
    weights = [mesh(outputs, inputs), mesh(outputs), mesh(_WHOLE, inputs), mesh(outputs, _WHOLE)]
    result = mesh(layouts.data, _WHOLE, outputs) if by_outputs else layouts.stream
    add_up = _unchanged if by_outputs else layouts.adder(scatter=layouts.sequence_parallel)

    def summed(
        x: Tensor, weight: Tensor, bias: Any, down: Any, up: Any, scale: float, backend: Any
    ) -> Tensor:
        y = add_up(_projected(x, weight, None, down, up, scale, backend))
        return y if bias is None else y + narrow(bias, y.dtype)

    cell.__class__ = _SplitLoRA if isinstance(cell, LoRA) else _SplitDense
    cell.split = OnParts(_projected, [mesh(layouts.data, _WHOLE, inputs), *weights], [result], local=summed)


def _projected(
    x: Tensor, weight: Tensor, bias: Any, down: Any, up: Any, scale: float, backend: Any
) -> Tensor:
    y = linear(x, weight, bias, backend=backend)
    if down is None:
        return y
    return linear(linear(x, down, scale=scale, backend=backend), up, None, y, backend=backend)


class _SplitDense(nn.Dense):
    def construct(self, x: Tensor) -> Tensor:
        return self.split(x, self.weight, self.bias, None, None, 1.0, backend=None)


class _SplitLoRA(LoRA):
    def construct(self, x: Tensor) -> Tensor:
        return self.split(
            x, self.base.weight, self.base.bias, self.down, self.up, self.alpha / self.rank, backend=None
        )


def _split_norm(norm: Any, layout: Callable[[tuple[int, ...]], Layout]) -> None:
    norm.__class__ = _SplitNorm
    norm.alone, norm.after_sum = OnParts(rms_norm, layout), OnParts(add_rms_norm, layout)


class _SplitNorm(RMSNorm):
    def construct(self, x: Tensor, residual: Tensor | None = None) -> Any:
        if residual is None:
            return self.alone(x, self.weight, self.eps, offset=self.offset, backend=self.backend)
        x = narrow(x, residual.dtype)
        return self.after_sum(x, residual, self.weight, self.eps, offset=self.offset, backend=self.backend)


def _split_embedding(embedding: Any, layouts: _Layouts) -> None:
    count, add_up = embedding.weight.shape[0], layouts.adder(scatter=layouts.sequence_parallel)
    first = layouts.group[1] * count // layouts.parts if layouts.group else 0

    def summed_rows(
        table: Tensor, ids: Tensor, padding: int | None, frozen: bool, backend: str | None
    ) -> Tensor:
        """A device gives zeros where another has the row, and NaN where none has."""
        places = ids - first
        outside = ops.logical_or(places < 0, places >= table.shape[0])
        elsewhere = ops.logical_and(outside, ops.logical_and(ids >= 0, ids < count))
        places = ops.masked_fill(places, elsewhere, 0)
        own = embedding_rows(table, places, None if padding is None else padding - first, frozen, backend)
        return add_up(ops.masked_fill(own, ops.expand_dims(elsewhere, -1), 0.0))

    local = summed_rows if layouts.group else None
    embedding.rows = OnParts(embedding_rows, [layouts.table, layouts.rows], [layouts.stream], local=local)


def _split_loss(loss: NextTokenLoss, layouts: _Layouts) -> None:
    head = layouts.hidden, layouts.table, layouts.rows
    loss.__class__ = _SplitLoss
    loss.next_labels = OnParts(next_labels, layouts.by_batch)
    loss.of_logits = sharded(
        cross_entropy, (layouts.mesh(layouts.data, _WHOLE, layouts.tensor), layouts.rows)
    )
    loss.of_hidden, loss.log_probs = sharded(linear_cross_entropy, head), sharded(head_log_probs, head)


class _SplitLoss(NextTokenLoss):
    def of_training(self, x: Tensor, weight: Tensor, targets: Tensor, _frozen: bool, mean: bool) -> Tensor:
        return self.of_hidden(x, weight, targets, reduction="mean" if mean else "sum", backend=self.backend)
