"""From positions and padding to the `segments` of `mco.attention`."""

import mindspore as ms
from mindspore import Tensor, ops

from ..layers.rope import count_up


def document_ids(positions: Tensor, batch: int) -> Tensor:
    """[B, S]. A position that is not greater than the one before it starts a new document."""
    rows = positions.reshape(-1, positions.shape[-1])
    return _count(rows <= _before(rows)) + ops.zeros((batch, 1), ms.int32)


def without_padding(positions: Tensor | None, attention_mask: Tensor) -> tuple[Tensor | None, Tensor]:
    """The positions, with 0 for whatever the padding holds, and the segments.

    Padding neither starts a document nor ends one.
    """
    real = ops.cast(ops.cast(attention_mask, ms.bool_), ms.int32)
    if positions is None:
        return None, real - 1
    positions = positions * ops.cast(real, positions.dtype)
    last_real = ops.cummax(ops.cast(count_up(real.shape[1]), ms.int32) * real, 1)[0]
    held = ops.gather_elements(positions, 1, ops.stop_gradient(last_real))
    documents = _count(ops.cast(held <= _before(held), ms.int32) * real)
    return positions, (documents + 1) * real - 1


def _before(rows: Tensor) -> Tensor:
    return ops.concat((rows[:, :1], rows), 1)[:, :-1]


def _count(starts: Tensor) -> Tensor:
    return ops.stop_gradient(ops.cumsum(ops.cast(starts, ms.int32), 1))
