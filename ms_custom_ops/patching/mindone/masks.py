"""Whether `attention` can apply an additive mask: it is compared with the nearest one that the kernel can."""

from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ...runtime.staging import needs_grad, widen

_HIDDEN = -5e4  # mindone hides a key with float16's lowest value, or with a lower one
_CHANNELS = 16  # that carry a key's bias; an NPU wants a head of a multiple of 16


class Description(NamedTuple):
    """Each is [B, keys], or None where all are alike."""

    documents: Tensor | None
    real: np.ndarray | None  # false for padding


_last: dict[int | None, tuple[np.ndarray, Description | None]] = {}  # by window: layers share their masks


def describe(mask: Tensor | None, q: Tensor, k: Tensor, window: int | None) -> Description | None:
    """None if the kernel cannot apply it. q and k are BHSD."""
    batch, queries, keys = q.shape[0], q.shape[2], k.shape[2]
    if (
        mask is None
        or mask.ndim != 4
        or mask.shape[1:3] != (1, queries)
        or not queries <= keys <= mask.shape[3]
    ):
        return None
    if needs_grad(mask):
        return None
    values = np.broadcast_to(widen(mask).asnumpy()[:, 0, :, :keys], (batch, queries, keys))
    last = _last.get(window)
    if last is None or not np.array_equal(last[0], values):
        last = _last[window] = values.copy(), _describe(values, window)
    return last[1]


def _describe(mask: np.ndarray, window: int | None) -> Description | None:
    _, queries, keys = mask.shape
    behind = np.arange(keys - queries, keys)[:, None] - np.arange(keys)
    band, seen = (behind >= 0) & (behind < (window or keys)), mask == 0
    real = seen.any(1) | ~band.any(0)
    ends = ((behind == 1) & band & ~seen).any(1) & real
    documents = ends.cumsum(1, np.int32) - ends
    expected = band & real[:, None] & (documents[:, keys - queries :, None] == documents[:, None])
    # Where a token sees nothing, as left padding does, mindone averages over all keys, and the kernel gives 0.
    if not (np.where(expected, seen, mask <= _HIDDEN).all() and expected.any(2).all()):
        return None
    return Description(Tensor(documents, ms.int32) if documents.any() else None, None if real.all() else real)


def with_key_bias(q: Tensor, k: Tensor, v: Tensor, real: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Further channels, which add -2^24 to the product of a query with a padded key.

    `segments` would also stop a padded token from seeing the real ones, but in mindone it does see them.
    """
    wider = (*k.shape[:3], _CHANNELS)
    bias = np.broadcast_to(np.where(real, 0, -1024)[:, None, :, None], wider).astype(np.float32)
    return (
        ops.concat((q, ops.full((*q.shape[:3], _CHANNELS), 1024, dtype=q.dtype)), 3),
        ops.concat((k, ops.cast(Tensor(bias.copy()), k.dtype)), 3),
        ops.concat((v, ops.zeros(wider, v.dtype)), 3),
    )
