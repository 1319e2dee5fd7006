"""Which tokens of a batch see each other, worked out once for all layers.

An NPU's variable-length attention takes the batch as one run of tokens, and on the host a list of where each
document ends. An eager call makes that list with NumPy. A graph uses only operators that run on the AI Core:
an integer sort, `searchsorted` and an int64 `cumsum` would run on the slow AI CPU.
"""

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ... import _mindspore
from ...backends import choice
from ...runtime.staging import in_graph, is_empty, on_ascend
from .built_in import UNLIMITED
from .shapes import of_shapes

MOST_SEQUENCES, MOST_TOKENS = 2048, 1 << 20  # in one variable-length call, by CANN's manual

# A graph can hand only a plain tuple from cell to cell. Its items are:
#   ids          the `segments` of `attention`
#   ends         where each document ends, in the run of tokens
#   padded_ends  the same, then empty documents up to a count that a graph knows as it compiles
#   alone        None, or the documents of one token, of which neighbours then share an end
#   moves        None, or the order that puts each id's tokens together, and its inverse
#   padding      None, or [B, S, 1, 1] in that order
#   apart        whether other tokens lie inside a document
Documents = tuple[Any, ...]


def find_documents(
    tokens: Tensor, positions: Tensor | None, segments: Tensor | None, *, backend: str | None = None
) -> Any:
    """What to give every layer's `self_attention` as its `segments`. `tokens` is any [B, S, ...] tensor."""
    if (positions is None and segments is None) or is_empty(tokens) or _each_device_finds_its_own():
        return segments
    if not runs_flash_attention(backend):
        return document_ids(positions) if segments is None else segments
    documents = documents_of(tokens, positions, segments)
    return documents if in_graph() else _ids_that_carry(documents)


def documents_of(tokens: Tensor, positions: Tensor | None, segments: Any) -> Documents:
    """On an NPU. `segments` may come from `find_documents`, and then nothing is computed."""
    if not in_graph():
        return getattr(segments, "documents", None) or _read_documents(tokens, positions, segments)
    if isinstance(segments, tuple):
        return segments
    if segments is None:
        ends, padded_ends, alone = _ends(_every_row(_starts(positions), tokens))
        return document_ids(positions), ends, padded_ends, alone, None, None, False
    return _sort_into_documents(tokens, segments)


def _ids_that_carry(documents: Documents) -> Tensor:
    """A tensor, unlike a tuple of numbers, can enter a compiled block without compiling it again."""
    ids = Tensor(documents[0].asnumpy())
    ids.documents = documents
    return ids


def ids_of(segments: Any) -> Any:
    """The plain ids in what `find_documents` gave."""
    return segments[0] if in_graph() and isinstance(segments, tuple) else segments


def document_ids(positions: Tensor) -> Tensor:
    """int32 [rows, S]. A position that is not greater than the one before it starts a new document."""
    starts = ops.cast(_starts(positions), ms.int32)
    return ops.stop_gradient(mint.cumsum(starts, 1, ms.int32) if on_ascend() else ops.cumsum(starts, 1))


def left_neighbours(rows: Tensor) -> Tensor:
    """The first of each row has itself."""
    if on_ascend():  # a CPU lacks these operators, and on an NPU the others take CANN's old, slow route
        return mint.index_select(rows, 1, ops.maximum(mint.arange(-1, rows.shape[1] - 1), 0))
    return ops.gather(rows, ops.maximum(ops.range(-1, rows.shape[1] - 1, 1, UNLIMITED), 0), 1)


@ops.constexpr(reuse_result=False)
def runs_flash_attention(backend: str | None) -> bool:
    return on_ascend() and choice.requested(backend) in ("auto", "ascend")


_each_device_finds_its_own = _mindspore.AtCompileTime("is_split", lambda: False, _mindspore.splits_graphs)


def _read_documents(tokens: Tensor, positions: Any, segments: Any) -> Documents:
    batch, length = tokens.shape[:2]
    rows = (positions if segments is None else segments).asnumpy().reshape(-1, length)
    if segments is None:
        rows = np.cumsum(np.diff(rows, prepend=rows[:, :1]) <= 0, 1, np.int32)
    ids, moves = np.broadcast_to(rows, (batch, length)), None
    order = np.argsort(ids, kind="stable")
    together = np.take_along_axis(ids, order, 1)
    apart = bool(_run_starts(ids)[ids >= 0].sum() > _run_starts(together)[together >= 0].sum())
    if apart:
        order = (order + np.arange(batch)[:, None] * length).ravel()
        ids, moves = together, (Tensor(order), Tensor(np.argsort(order)))
    starts, alone = _run_starts(ids).ravel(), None
    if starts.sum() > MOST_SEQUENCES:
        single = starts & np.roll(starts, -1)
        starts[1:] &= ~(single[1:] & single[:-1])
        alone = Tensor(single)
    ends = (*np.flatnonzero(starts)[1:].tolist(), starts.size)
    padding = Tensor(ids[..., None, None] < 0) if ids.min() < 0 else None
    return Tensor(rows), ends, ends, alone, moves, padding, apart


def _run_starts(ids: np.ndarray) -> np.ndarray:
    return np.pad(ids[:, 1:] != ids[:, :-1], ((0, 0), (1, 0)), constant_values=True)


def _starts(positions: Tensor) -> Tensor:
    rows = positions.reshape(-1, positions.shape[-1])
    return rows <= left_neighbours(rows)


def _sort_into_documents(tokens: Tensor, segments: Tensor) -> Documents:
    batch, length = tokens.shape[0], tokens.shape[1]
    ids = _every_row(segments.reshape(-1, length), tokens)
    order = _grouping_order(ids)
    ids = mint.gather(ids, 1, order)
    starts = ops.logical_or(ids != left_neighbours(ids), mint.arange(length) == 0)
    follows = ops.logical_or(order == left_neighbours(order) + 1, ops.logical_or(starts, ids < 0))
    firsts = mint.arange(batch).reshape(-1, 1) * length
    moves = (order + firsts).reshape(-1), (_argsort(ops.cast(order, ms.float32)) + firsts).reshape(-1)
    ends, padded_ends, alone = _ends(starts)
    padding = (ids < 0).reshape(batch, length, 1, 1)
    return segments, ends, padded_ends, alone, moves, padding, ops.logical_not(follows.all())


def _grouping_order(ids: Tensor) -> Tensor:
    """A stable order in which equal ids are neighbours. Each pass sorts by the next 24 bits, as a float32."""
    rounded = ops.cast(ids, ms.float32)
    order = _argsort(rounded)
    for _ in range(2 if ids.dtype == ms.int64 else 1):
        ids = ids - ops.cast(rounded, ids.dtype)
        rounded = ops.cast(ids, ms.float32)
        order = mint.gather(order, 1, _argsort(mint.gather(rounded, 1, order)))
    return ops.stop_gradient(order)


def _argsort(rows: Tensor) -> Tensor:
    return ops.stop_gradient(mint.sort(rows, dim=1, stable=True)[1])


def _ends(starts: Tensor) -> tuple[Tensor, Tensor, Any]:
    """Past a limit, the last end falls short of the tokens, which MindSpore refuses."""
    starts, alone = starts.reshape(-1), None
    tokens, known = starts.shape[0], _known_length(starts)
    if known is None or known > MOST_SEQUENCES:  # rows that are padded with position 0 have that many
        alone = ops.logical_and(starts, ops.concat((starts[1:], starts[:1]), 0))
        starts = starts != ops.logical_and(alone, ops.concat((starts[:1] != starts[:1], alone[:-1]), 0))
    places = mint.arange(tokens, dtype=ms.float32)
    ends = ops.where(ops.logical_and(starts, places > 0), places, tokens)
    ends = ops.stop_gradient(ops.cast(mint.sort(ends)[0], ms.int64))
    count = ops.stop_gradient(ops.minimum(ops.cast(starts, ms.int32).sum(), MOST_SEQUENCES))
    if known is None:
        ends = ops.stop_gradient(ops.minimum(ends, MOST_TOKENS)[:count])
        return ends, ends, alone
    return ops.stop_gradient(ends[:count]), ops.stop_gradient(ends[:MOST_SEQUENCES]), alone


def _every_row(rows: Tensor, tokens: Tensor) -> Tensor:
    if _has_every_row(rows, tokens):
        return rows
    return ops.broadcast_to(rows, (tokens.shape[0], tokens.shape[1]))


@of_shapes
def _has_every_row(rows: Any, tokens: Any) -> bool:
    return rows[0] == tokens[0] > 0


@of_shapes
def _known_length(x: Any) -> int | None:
    return x[0] if x[0] > 0 else None
