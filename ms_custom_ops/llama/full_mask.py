"""Unfused attention, for callers that bring a mask of their own, or a cache that they move themselves."""

from typing import Any

from mindspore import Tensor, ops

from ..layers.rope import count_up
from ..ops.staging import narrow


def attend_under_full_mask(
    q: Tensor, k: Tensor, v: Tensor, cache: Any, unseen: Tensor | None, scale: float, window: int | None
) -> tuple[Tensor, Any]:
    """The mixed values in BSHD, and the cache moved on by S: new keys enter it from the right.

    `cache` is None, or scaled keys and values, each [B, key-value heads, slots, D].
    `unseen` is [B, S, slots + S], and true for the keys that a token must not see. None is the causal mask.
    """
    batch, length, heads, width = k.shape
    group = q.shape[2] // heads
    # The query heads of a group become further rows of one matrix, so keys and values are never repeated.
    q = _swap(q.reshape(batch, length, heads, group * width)).reshape(batch, heads, length * group, width)
    k, v = _swap(k) * scale, _swap(v)
    if cache is not None:
        k = ops.concat((narrow(cache[0], k.dtype), k), 2)
        v = ops.concat((narrow(cache[1], v.dtype), v), 2)
        cache = k[:, :, length:], v[:, :, length:]

    tokens = count_up(length * group) // group
    ages = tokens.reshape(-1, 1) + (k.shape[2] - length) - count_up(k.shape[2]).reshape(1, -1)
    unseen = ages < 0 if unseen is None else ops.expand_dims(ops.gather(unseen, tokens, 1), 1)
    if window is not None:
        unseen = ops.logical_or(unseen, ages >= window)
    offsets = ops.masked_fill(ops.cast(unseen, q.dtype), unseen, ops.cast(float("-inf"), q.dtype))
    weights = narrow(ops.softmax(_times_transposed(q, k) + offsets, -1), v.dtype)
    mixed = _swap(_times(weights, v).reshape(batch, heads, length, group * width))
    return mixed.reshape(batch, length, heads * group, width), cache


_times = ops.BatchMatMul()
_times_transposed = ops.BatchMatMul(transpose_b=True)


def _swap(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 2, 1, 3))
