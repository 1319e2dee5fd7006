"""The rows of an embedding table. MindSpore has no gather for bfloat16 on a CPU. It is not public."""

from typing import Any

from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from .dispatch import Instead, define, launch
from .staging import narrow, needs_grad, no_grad, widen


def lookup(table: Tensor, ids: Tensor, *, backend: str | None = None) -> Tensor:
    """table[ids], as float32. An id outside the table gives NaN."""
    return launch("lookup", backend, (), table, ids)


def _is_outside(ids: Tensor, table: Tensor) -> Tensor:
    return ops.logical_or(ids < 0, ids >= table.shape[0])


def _make_bprop(_backend: str) -> Bprop:
    def bprop(table: Tensor, ids: Tensor, _y: Tensor, dy: Tensor) -> Any:
        dtable = None
        if needs_grad(table):
            outside = _is_outside(ids, table)
            rows = ops.masked_fill(dy, ops.expand_dims(outside, -1), 0.0)
            sums = ops.unsorted_segment_sum(
                rows, ids * ops.cast(ops.logical_not(outside), ids.dtype), table.shape[0]
            )
            dtable = narrow(sums, table.dtype)
        return dtable, no_grad(ids)

    return bprop


def _unfused(table: Tensor, ids: Tensor) -> Tensor:
    outside = _is_outside(ids, table)
    rows = ops.gather(widen(table), ids * ops.cast(ops.logical_not(outside), ids.dtype), 0)
    return ops.masked_fill(rows, ops.expand_dims(outside, -1), float("nan"))


_INSTEAD = {
    "emulator": Instead("the CPU kernel", "cpu"),
    "ascend": Instead("unfused operators", lambda _backend: _unfused),
}

define("lookup", _unfused, _make_bprop, instead=_INSTEAD)
