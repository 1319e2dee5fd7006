"""The rows of an embedding table. MindSpore has no gather for bfloat16 on a CPU. It is not public."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops

from .._mindspore import AtCompileTime, records_gradients
from ..backends.primitive import Bprop
from ..runtime.dispatch import Fallback, define, launch
from ..runtime.staging import in_graph, narrow, needs_grad, no_grad, on_ascend, widen


def lookup(table: Tensor, ids: Tensor, *, frozen: bool = False, backend: str | None = None) -> Tensor:
    """table[ids], as float32. An id outside the table gives NaN. A `frozen` table is never widened as a whole."""
    if frozen and on_ascend():
        return _gathered(table, ids)
    return launch("lookup", backend, (), table, ids)


def _places(ids: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """A row of the table for each id, and with a last axis of 1, whether the id is outside it."""
    places = ids % table.shape[0]
    return places, ops.expand_dims(places != ids, -1)


def _make_bprop(_backend: str) -> Bprop:
    def bprop(table: Tensor, ids: Tensor, _y: Tensor, dy: Tensor) -> Any:
        dtable = None
        if needs_grad(table):
            places, outside = _places(ids, table)
            sums = ops.unsorted_segment_sum(ops.masked_fill(dy, outside, 0.0), places, table.shape[0])
            dtable = narrow(sums, table.dtype)
        return dtable, no_grad(ids)

    return bprop


def _gathered(table: Tensor, ids: Tensor) -> Tensor:
    places, outside = _places(ids, table)
    if in_graph() or not on_ascend():
        return ops.where(outside, _NAN, widen(ops.gather(table, places, 0)))
    # An eager `gather` and its gradient would take the slow aclop route.
    return ops.where(outside, _NAN, widen(mint.nn.functional.embedding(places, table)))


def _unfused(table: Tensor, ids: Tensor) -> Tensor:
    return _gathered(widen(table), ids)


def _on_npu(table: Tensor, ids: Tensor) -> Tensor:
    """Only the sums of a gradient need the whole table in float32."""
    return _unfused(table, ids) if _may_be_differentiated() else _gathered(table, ids)


_NAN = Tensor(float("nan"), ms.float32)
_may_be_differentiated = AtCompileTime("may_be_differentiated", records_gradients, lambda: True)

_FALLBACKS = {
    "emulator": Fallback("the CPU kernel", "cpu"),
    "ascend": Fallback("unfused operators", lambda _backend: _on_npu),
}

define("lookup", _unfused, _make_bprop, fallbacks=_FALLBACKS, read_for={"table": []})
