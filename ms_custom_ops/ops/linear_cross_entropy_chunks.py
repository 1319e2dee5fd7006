"""`linear_cross_entropy` for the Ascend C kernels: MindSpore's matmuls around `cross_entropy`, in chunks."""

import functools
import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from .._mindspore import Staged
from .dispatch import launch
from .staging import is_empty, narrow, no_grad, widen

MOST_LOGITS = 2**26  # of one chunk
CHUNKS_OF_UNKNOWN_SIZE = 8

_times = ops.MatMul()
_times_transposed = ops.MatMul(transpose_b=True)
_transposed_times = ops.MatMul(transpose_a=True)


def in_chunks(backend: str) -> Callable[..., Tensor]:
    def losses(
        x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int, smoothing: float, softcap: float
    ) -> Tensor:
        if is_empty(labels):
            return ops.zeros(labels.shape, ms.float32)
        return _cell(backend, (ignore_index, smoothing, softcap))(x, weight, labels)

    return losses


def _count(tokens: Any, weight: Any) -> int:
    if min(*tokens, *weight, 0) < 0:
        return CHUNKS_OF_UNKNOWN_SIZE
    return max(1, min(-(-math.prod(tokens) * weight[0] // MOST_LOGITS), math.prod(tokens)))


_chunk_count = Staged(
    "count_chunks",
    lambda labels, weight: _count(labels.shape, weight.shape),
    lambda labels, weight: _count(labels["shape"], weight["shape"]),
)


class _Chunks(nn.Cell):
    """`depend` makes a graph finish one chunk before the next, and compute the logits again rather than keep them."""

    def __init__(self, backend: str, attrs: tuple[Any, ...]) -> None:
        super().__init__()
        self.backend, self.options, self.ignore_index = backend, attrs, attrs[0]

    def cut(self, x: Tensor, weight: Tensor, labels: Tensor) -> tuple[Any, ...]:
        """x and the labels with a first axis of chunks, the weight for the matmuls, and the number of chunks."""
        dtype = x.dtype if self.backend == "ascend" else ms.float32  # a CPU has no faster matmul
        count, labels, width = _chunk_count(labels, weight), labels.reshape(-1, 1), ops.shape(weight)[1]
        rows = ops.masked_fill(narrow(x, dtype).reshape(-1, width), labels == self.ignore_index, 0.0)
        weight = narrow(weight, dtype).reshape(-1, width)
        return _padded(rows, count, 0), weight, _padded(labels, count, self.ignore_index)[..., 0], count

    def construct(self, x: Tensor, weight: Tensor, labels: Tensor) -> Tensor:
        rows, weight, targets, count = self.cut(x, weight, labels)
        losses: list[Tensor] = []
        for i in range(count):
            logits = _times_transposed(ops.depend(rows[i], losses[-1]) if i else rows[i], weight)
            losses.append(launch("cross_entropy", self.backend, self.options, logits, targets[i])[0])
        return _joined(losses, labels).reshape(ops.shape(labels))

    def bprop(self, x: Tensor, weight: Tensor, labels: Tensor, _losses: Tensor, dloss: Tensor) -> Any:
        rows, factors, targets, count = self.cut(x, weight, labels)
        dlosses, dweight = _padded(dloss.reshape(-1, 1), count, 0)[..., 0], None
        dxs: list[Tensor] = []
        for i in range(count):
            logits = _times_transposed(ops.depend(rows[i], dxs[-1] if i else dloss), factors)
            _, peak, total = launch("cross_entropy", self.backend, self.options, logits, targets[i])
            dlogits = launch(
                "cross_entropy_grad", self.backend, self.options, dlosses[i], logits, targets[i], peak, total
            )
            dxs.append(_times(dlogits, factors))
            share = widen(_transposed_times(dlogits, rows[i]))
            dweight = dweight + share if i else share
        dx = _joined(dxs, labels).reshape(ops.shape(x))
        return narrow(dx, x.dtype), narrow(dweight, weight.dtype), no_grad(labels)


@ops.constexpr(reuse_result=False)
@functools.cache
def _cell(backend: str, attrs: tuple[Any, ...]) -> nn.Cell:
    return _Chunks(backend, attrs)


def _padded(rows: Tensor, count: int, value: int) -> Tensor:
    """[tokens, width] as [count, tokens / count, width], filled up with `value`."""
    return _filler(count)(rows, count, value).reshape(count, -1, ops.shape(rows)[1])


def _filled(rows: Tensor, count: int, value: int) -> Tensor:
    tokens, width = ops.shape(rows)
    more = ops.full((count, width), value, dtype=rows.dtype)
    return _first(ops.concat((rows, more)), (tokens + count - 1) // count * count)


def _unfilled(rows: Tensor, _count: int, _value: int) -> Tensor:
    return rows


# What `construct` and `bprop` share has no branch of its own: see `narrow`.
_filler = Staged(
    "filler",
    lambda count: _filled if count > 1 else _unfilled,
    lambda count: _filled if count["value"] > 1 else _unfilled,
)


def _joined(chunks: list[Tensor], labels: Tensor) -> Tensor:
    return _first(ops.concat(chunks), ops.shape(labels.reshape(-1))[0])


def _first(rows: Tensor, count: int) -> Tensor:
    """`rows[:count]`, which an eager gradient of `ms.jit` cannot compile for an unknown count."""
    return ops.strided_slice(rows, (0,), (count,), (1,))
