"""Attention from MindSpore's own operators, unfused.

The functions take the kernel's inputs and attributes (tiling/attention_shape.h), and leave out its `stats`.
"""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...runtime.staging import is_empty, narrow, widen
from ..rope import LAYOUTS

_TO_BSHD = {"BHSD": (0, 2, 1, 3), "SBHD": (1, 0, 2, 3)}  # and back
UNLIMITED = 2**31 - 1
store = ops.ScatterNdUpdate()


def unfused(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor,
    order: int, causal: bool, window: int, scaled: bool, scale: float, softcap: float, segmented: bool,
) -> tuple[Tensor, None]:  # fmt: skip
    if is_empty(q) or is_empty(v):
        return narrow(ops.zeros(q.shape[:-1] + v.shape[-1:], ms.float32), q.dtype), None
    wide, k, v = as_bshd(widen(q), order), as_bshd(widen(k), order), as_bshd(widen(v), order)
    mask = visibility(wide.shape[1], k.shape[1], k.shape[1], causal, window, segments if segmented else None)
    y = _attend(wide, k, v, mask, scale if scaled else None, softcap)
    return narrow(from_bshd(y, order), q.dtype), None


def unfused_cached(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor, length: Tensor, slots: Tensor, new_k: Tensor, new_v: Tensor,
    _order: int, causal: bool, window: int, scaled: bool, scale: float, softcap: float, _segmented: bool,
) -> Tensor:  # fmt: skip
    k, v = store(k, slots, new_k), store(v, slots, new_v)
    mask = visibility(q.shape[1], k.shape[1], ops.cast(length, ms.int64), causal, window, segments)
    return narrow(_attend(widen(q), widen(k), widen(v), mask, scale if scaled else None, softcap), q.dtype)


def as_bshd(x: Tensor, order: int) -> Tensor:
    """Also where a graph knows x's rank only from the layout."""
    layout, shape = LAYOUTS[order], ops.shape(x)
    if layout == "THD":
        return x.reshape(1, shape[0], shape[1], shape[2])
    x = x.reshape(shape[0], shape[1], shape[2], shape[3])
    return x if layout == "BSHD" else ops.transpose(x, _TO_BSHD[layout])


def from_bshd(y: Tensor, order: int) -> Tensor:
    layout = LAYOUTS[order]
    if layout == "THD":
        return y.reshape(y.shape[1], y.shape[2], y.shape[3])
    return y if layout == "BSHD" else ops.transpose(y, _TO_BSHD[layout])


def count_up(length: int) -> Tensor:
    return ops.range(0, length, 1, UNLIMITED)


def _zeroed(x: Tensor, where: Tensor) -> Tensor:
    return ops.masked_fill(x, where, 0.0)


def visibility(queries: int, keys: int, end: Any, causal: bool, window: int, segments: Tensor | None) -> Any:
    """Whether a query sees a key, [1 or B, queries, keys], and which keys are padding or past `end`."""
    key, token = (
        count_up(keys).reshape(1, 1, keys),
        count_up(queries).reshape(1, queries, 1) + end - queries,
    )
    real = key < end
    visible = key <= token if causal or window > 0 else key - token < UNLIMITED
    if window:
        visible = ops.logical_and(visible, key > token - window)
    if segments is not None:
        ids = segments.reshape(-1, keys)
        own = ops.expand_dims(ops.gather(ids, ops.maximum(token, 0).reshape(-1), 1), 2)
        ids = ops.expand_dims(ids, 1)
        real = ops.logical_and(real, ids >= 0)
        visible = ops.logical_and(visible, ops.logical_and(ids == own, token >= 0))
    return ops.logical_and(visible, real), ops.logical_not(real).reshape(-1, keys, 1, 1)


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Any, scale: float | None, softcap: float) -> Tensor:
    """For float32 BSHD tensors. The query heads of a group become further rows, so no key is repeated."""
    (visible, unseen), (batch, queries, heads, width), (_, keys, shared, _) = mask, q.shape, k.shape
    blind = ops.logical_not(visible.any(2)).reshape(-1, queries, 1, 1)
    q = _zeroed(q, blind) * (ops.rsqrt(ops.scalar_to_tensor(width, ms.float32)) if scale is None else scale)
    q = ops.transpose(q, (0, 2, 1, 3)).reshape(batch, shared, heads // shared * queries, width)
    k, v = ops.transpose(_zeroed(k, unseen), (0, 2, 1, 3)), ops.transpose(_zeroed(v, unseen), (0, 2, 1, 3))
    scores = ops.BatchMatMul(transpose_b=True)(q, k).reshape(batch, heads, queries, keys)
    if softcap:
        scores = ops.tanh(scores / softcap) * softcap
    hidden = ops.logical_not(ops.logical_or(visible, blind.reshape(-1, queries, 1)))  # no softmax is empty
    weights = ops.softmax(ops.masked_fill(scores, ops.expand_dims(hidden, 1), float("-inf")), -1)
    y = ops.BatchMatMul()(weights.reshape(batch, shared, heads // shared * queries, keys), v)
    return _zeroed(ops.transpose(y.reshape(batch, heads, queries, v.shape[3]), (0, 2, 1, 3)), blind)
