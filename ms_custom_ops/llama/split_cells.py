"""The cells that `model.shard` puts in place, and their layouts. Each runs on a device's parts of its tensors.

MindSpore splits the weights and the optimiser's state, moves tensors between layouts, and sums the gradients. The sums
within an operator are written here: its parallel pass mishandles the two reshapes in a row around a split MatMul.
"""

import functools
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops
from mindspore.parallel import Layout

from ..layers.base import Layer, Leaf
from ..layers.lora import LoRA
from ..layers.rms_norm import RMSNorm
from ..layers.rope import RotaryEmbedding
from ..ops.add import add
from ..ops.losses.cross_entropy import cross_entropy
from ..ops.losses.linear_cross_entropy import linear_cross_entropy
from ..ops.losses.log_probs import head_log_probs
from ..ops.matmul import linear
from ..parallel.layouts import group_along
from ..parallel.per_device import OnParts
from ..parallel.sharded import sharded
from ..runtime.axes import Axes
from ..runtime.staging import narrow
from .tokens import Embedding, NextTokenLoss, embedding_rows, shifted_labels

WHOLE = "None"


class Layouts:
    """The batch is split over `data`. Heads, the MLP's columns and the vocabulary are split over `tensor`."""

    def __init__(self, mesh: Layout, data: str | None, tensor: str | None, sequence_parallel: bool) -> None:
        if not isinstance(mesh, Layout):
            raise TypeError(f"shard: mesh is {mesh!r}, but needs to be a mindspore.parallel.Layout")
        described = mesh(WHOLE).to_dict()
        sizes = dict(zip(described["alias_name"], described["device_matrix"], strict=True))
        for argument, name in (("data", data), ("tensor", tensor)):
            if name is not None and (name not in sizes or data == tensor):
                raise ValueError(f"shard: {argument} is {name!r}, but needs its own axis among {list(sizes)}")
        if ms.get_context("device_target") == "CPU":
            raise RuntimeError("shard: MindSpore splits a model only over NPUs")
        if sequence_parallel and tensor is None:
            raise ValueError("shard: sequence_parallel splits tokens over the `tensor` axis, so it needs one")
        self.mesh, self.parts = mesh, sizes.get(tensor, 1)
        self.data, self.tensor = data or WHOLE, tensor or WHOLE
        self.rows, self.table = mesh(self.data, WHOLE), mesh(self.tensor, WHOLE)
        self.sequence_parallel, self.hidden = sequence_parallel, mesh(self.data, WHOLE, WHOLE)
        # The layout of the residual stream.
        self.stream = mesh(self.data, self.tensor, WHOLE) if sequence_parallel else self.hidden

    @functools.cached_property
    def group(self) -> tuple[Any, ...] | None:
        """The devices along the `tensor` axis; see `groups.Group`."""
        return group_along(Axes({"table": "VH"}, ()), {"table": self.table}, "V")

    def adder(self, scatter: bool) -> Callable[[Tensor], Tensor]:
        """Sums [B, S, H] over the `tensor` axis. With `scatter`, each device keeps its part of the sequence."""
        if self.group is None:
            return unchanged
        if not scatter:
            return ops.AllReduce(group=self.group[0])
        reduce_scatter = ops.ReduceScatter(group=self.group[0])

        def scattered(x: Tensor) -> Tensor:
            return ops.transpose(reduce_scatter(ops.transpose(x, (1, 0, 2))), (1, 0, 2))

        return scattered

    def whole(self, rank: int) -> Layout:
        return self.mesh(*[WHOLE] * rank)

    def by_batch(self, shape: tuple[int, ...]) -> Layout:
        """For ids and positions, which may be one row for all; for the MLP's columns; and for heads."""
        if len(shape) == 1 or (len(shape) == 2 and shape[0] == 1):
            return self.whole(len(shape))
        return self.mesh(*(self.data, WHOLE, self.tensor, WHOLE)[: len(shape)])

    def by_tokens(self, shape: tuple[int, ...]) -> Layout:
        return self.stream if len(shape) == 3 else self.whole(1)


def unchanged(x: Tensor) -> Tensor:
    return x


def _take_over(new: nn.Cell, old: Any, *settings: str) -> None:
    """Starts a split cell with another's parameters and children, under their names, and with those settings."""
    Layer.__init__(new, getattr(old, "backend", None))
    for name, parameter in old.parameters_and_names(expand=False):
        new.insert_param_to_cell(name, parameter)
    for name in settings:
        value = getattr(old, name)
        (new.insert_child_to_cell if isinstance(value, nn.Cell) else new.__setattr__)(name, value)


class SplitProjection(Leaf):
    """Split by outputs, each device has its own columns. Split by inputs, the devices' products are summed."""

    def __init__(self, dense: Any, layouts: Layouts, by_outputs: bool) -> None:
        _take_over(self, dense, *(["bias"] if dense.bias is None else []))
        self.split = _split_product(None, layouts, by_outputs)

    def construct(self, x: Tensor) -> Tensor:
        return self.split(x, self.weight, self.bias, None, None, backend=None)


class SplitLoRA(LoRA):
    """The adapter's term joins its base's before the devices' sum, so it costs no communication."""

    def __init__(self, lora: LoRA, layouts: Layouts, by_outputs: bool) -> None:
        _take_over(self, lora, "base", "rank", "alpha", "dropout")
        self.split = _split_product(lora, layouts, by_outputs)

    def construct(self, x: Tensor) -> Tensor:
        if self.training and self.dropout:
            raise ValueError("shard: a split adapter cannot be trained with dropout")
        return self.split(x, self.base.weight, self.base.bias, self.down, self.up, backend=None)


def _split_product(lora: Any, layouts: Layouts, by_outputs: bool) -> OnParts:
    mesh = layouts.mesh
    inputs, outputs = (WHOLE, layouts.tensor) if by_outputs else (layouts.tensor, WHOLE)
    weights = [mesh(outputs, inputs), mesh(outputs), mesh(WHOLE, inputs), mesh(outputs, WHOLE)]
    result = mesh(layouts.data, WHOLE, outputs) if by_outputs else layouts.stream
    add_up = unchanged if by_outputs else layouts.adder(scatter=layouts.sequence_parallel)

    def product(x: Tensor, weight: Tensor, bias: Any, down: Any, up: Any, backend: Any) -> Tensor:
        y = linear(x, weight, bias, backend=backend)
        return y if down is None else lora.add_update(y, x, down, up, backend)

    def summed(x: Tensor, weight: Tensor, bias: Any, down: Any, up: Any, backend: Any) -> Tensor:
        y = add_up(product(x, weight, None, down, up, backend))
        return y if bias is None else y + narrow(bias, y.dtype)

    return OnParts(product, [mesh(layouts.data, WHOLE, inputs), *weights], [result], local=summed)


class SplitNorm(RMSNorm):
    def __init__(self, norm: RMSNorm, layout: Callable[[tuple[int, ...]], Layout]) -> None:
        _take_over(self, norm, "eps", "offset")
        self.split = OnParts(norm.normalize, layout)

    def construct(self, x: Tensor, residual: Tensor | None = None) -> Any:
        return self.split(x, residual, self.weight, backend=self.backend)


class SplitAdd(Leaf):
    def __init__(self, cell: Leaf, layouts: Layouts) -> None:
        super().__init__(cell.backend)
        self.split = OnParts(add, layouts.by_tokens)

    def construct(self, stream: Tensor, branch: Tensor) -> Tensor:
        return self.split(stream, branch, backend=self.backend)


class SplitRotary(RotaryEmbedding):
    def __init__(self, rotary: RotaryEmbedding, layouts: Layouts) -> None:
        _take_over(self, rotary, "max_positions", "_trained", "_growth")

        def with_norms(
            q: Tensor, k: Tensor, positions: Any, q_weight: Any, k_weight: Any, eps: float, offset: float
        ) -> Any:
            return rotary(q, k, positions, norms=(q_weight, k_weight, eps, offset))

        self.alone, self.with_norms = OnParts(rotary, layouts.by_batch), OnParts(with_norms, layouts.by_batch)

    def construct(self, q: Tensor, k: Tensor, positions: Tensor | None = None, *, norms: Any = None) -> Any:
        return self.alone(q, k, positions) if norms is None else self.with_norms(q, k, positions, *norms)


class SplitEmbedding(Embedding):
    def __init__(self, embedding: Embedding, layouts: Layouts) -> None:
        _take_over(self, embedding, "dtype", "padding_idx")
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
        self.split = OnParts(embedding_rows, [layouts.table, layouts.rows], [layouts.stream], local=local)

    def rows(self, ids: Tensor, frozen: bool) -> Tensor:
        return self.split(self.weight, ids, self.padding_idx, frozen, backend=self.backend)


class SplitLoss(NextTokenLoss):
    def __init__(self, loss: NextTokenLoss, layouts: Layouts) -> None:
        super().__init__(loss.backend)
        head, logits = (
            (layouts.hidden, layouts.table, layouts.rows),
            layouts.mesh(layouts.data, WHOLE, layouts.tensor),
        )
        self.shift = OnParts(shifted_labels, layouts.by_batch)
        self.cross_entropy = sharded(cross_entropy, (logits, layouts.rows))
        self.linear_cross_entropy = sharded(linear_cross_entropy, head)
        self.head_log_probs = sharded(head_log_probs, head)

    def next_labels(self, labels: Tensor) -> Tensor:
        return self.shift(labels)

    def of_logits(self, logits: Tensor, targets: Tensor, reduction: str) -> Tensor:
        return self.cross_entropy(logits, targets, reduction=reduction, backend=self.backend)

    def of_hidden(self, x: Tensor, weight: Tensor, targets: Tensor, reduction: str) -> Tensor:
        return self.linear_cross_entropy(x, weight, targets, reduction=reduction, backend=self.backend)

    def log_probs(self, x: Tensor, weight: Tensor, targets: Tensor, temperature: float, frozen: bool) -> Any:
        return self.head_log_probs(
            x, weight, targets, temperature=temperature, frozen=frozen, backend=self.backend
        )

    def of_training(self, x: Tensor, weight: Tensor, targets: Tensor, _frozen: bool, mean: bool) -> Tensor:
        return self.of_hidden(x, weight, targets, "mean" if mean else "sum")
