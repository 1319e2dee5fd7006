"""How a head's tokens and its weight are cut into pieces, and how the pieces' results are put together."""

import math
from typing import Any

from mindspore import Tensor, ops

from ..._mindspore import AtCompileTime
from ...runtime.staging import widen
from .softmax_parts import share_place

MOST_LOGITS = 2**26  # of one slice, as far as MOST_SLICES allows
MOST_SLICES = 8
# Training keeps the logits of a block of tokens. Each further block adds to the whole of the weight's gradient.
BLOCK_TOKENS = 8192
FROZEN_BLOCK_TOKENS = 2048
ALIGNMENT = 4096  # of slices, so that the products and softmax_part get whole tiles

Runs = tuple[tuple[int, int], ...]  # where each piece of an axis starts and ends


def _runs(length: int, most: int) -> Runs:
    return tuple((start, min(start + most, length)) for start in range(0, length, most))


def _plan(labels: Any, weight: Any, group: Any, keeps: bool, frozen: bool) -> tuple[Runs, Runs, Any]:
    """The blocks of tokens, the slices of the weight, and each slice's Place.

    `labels` and `weight` are shapes, in which a negative length is unknown. An axis of one piece has no runs.
    """
    tokens, length = math.prod(labels) if min(labels, default=0) >= 0 else 0, weight[0]
    blocks: Runs = ()
    if keeps and tokens > (most := FROZEN_BLOCK_TOKENS if frozen else BLOCK_TOKENS):
        blocks = _runs(tokens, math.ceil(tokens / math.ceil(tokens / most)))
        tokens = blocks[0][1]
    first, vocabulary = share_place(group, length)
    count = min(math.ceil(tokens * length / MOST_LOGITS), MOST_SLICES) if tokens else MOST_SLICES
    if length <= 1 or count == 1 or (frozen and tokens):
        return blocks, (), ((first, vocabulary),)
    rows = math.ceil(length / count)
    slices = _runs(length, rows + -rows % ALIGNMENT if rows > ALIGNMENT else rows)
    return blocks, slices, tuple((first + start, vocabulary) for start, _ in slices)


cut = AtCompileTime(
    "cut",
    lambda labels, weight, *rest: _plan(labels.shape, weight.shape, *rest),
    lambda labels, weight, *rest: _plan(labels["shape"], weight["shape"], *(each["value"] for each in rest)),
)


def _whole(x: Tensor, _runs: Runs) -> list[Tensor]:
    return [x]


def _in_pieces(x: Tensor, runs: Runs) -> list[Tensor]:
    """`split` and indexing give views, which a graph then copies twice for each use."""
    return [ops.strided_slice(x, (run[0],), (run[1],), (1,)) for run in runs]


def _in_views(x: Tensor, runs: Runs) -> list[Tensor]:
    """An eager `strided_slice` would copy, and on an NPU take the slow aclop route."""
    return [x[start:end] for start, end in runs]


def _first(pieces: Any) -> Tensor:
    return pieces[0]


def _concatenated(pieces: Any) -> Tensor:
    return ops.concat(pieces)


def _sum(earlier: Tensor, term: Tensor) -> Tensor:
    return widen(earlier) + widen(term)


def _only(_earlier: None, term: Tensor) -> Tensor:
    return term


def choice(if_true: Any, if_false: Any) -> AtCompileTime:
    """Picks a function by a constant. A branch would do, but for the bprops that call it too: see `narrow`."""
    return AtCompileTime(
        if_true.__name__,
        lambda condition: if_true if condition else if_false,
        lambda condition: if_true if condition["value"] else if_false,
    )


_adder = choice(_sum, _only)
_splitter = AtCompileTime(
    "splitter",
    lambda runs: _in_views if runs else _whole,
    lambda runs: _in_pieces if runs["value"] else _whole,
)
_joiner = choice(_concatenated, _first)


def split(x: Tensor, runs: Runs) -> list[Tensor]:
    return _splitter(len(runs))(x, runs)


def joined(pieces: Any) -> Tensor:
    return _joiner(len(pieces) - 1)(pieces)


def added(index: int, earlier: Any, term: Tensor) -> Tensor:
    """A running sum in float32, with its term of that index. The first term keeps its dtype."""
    return _adder(index)(earlier, term)


def each_added(index: int, earlier: Any, terms: Any) -> list[Tensor]:
    return [added(index, earlier[j], terms[j]) for j in range(len(terms))]
