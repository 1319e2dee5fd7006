"""Attention from MindSpore's own operators: unfused, and through the vendor's kernel on an NPU.

The functions take the kernel's inputs and attributes (tiling/attention_shape.h), and leave out its `stats`.
"""

import functools
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from .._mindspore import Staged
from .rope import LAYOUTS
from .staging import is_empty, narrow, widen

_TO_BSHD = {"BHSD": (0, 2, 1, 3), "SBHD": (1, 0, 2, 3)}  # and back
_UNLIMITED = 2**31 - 1
_FULL_MASK, _CAUSAL_FROM_THE_END, _BAND_FROM_THE_END = 0, 3, 4  # the vendor's `sparse_mode`
_store = ops.ScatterNdUpdate()


def unfused(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor,
    order: int, causal: bool, window: int, scaled: bool, scale: float, softcap: float, segmented: bool,
) -> tuple[Tensor, None]:  # fmt: skip
    if is_empty(q) or is_empty(k):
        return narrow(ops.zeros_like(widen(q)), q.dtype), None
    wide, k, v = _as_bshd(widen(q), order), _as_bshd(widen(k), order), _as_bshd(widen(v), order)
    mask = _mask(wide.shape[1], k.shape[1], k.shape[1], causal, window, segments if segmented else None)
    y = _attend(wide, k, v, mask, scale if scaled else None, softcap)
    return narrow(_from_bshd(y, order), q.dtype), None


def unfused_cached(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor, length: Tensor, slots: Tensor, new_k: Tensor, new_v: Tensor,
    _order: int, causal: bool, window: int, scaled: bool, scale: float, softcap: float, _segmented: bool,
) -> Tensor:  # fmt: skip
    k, v = _store(k, slots, new_k), _store(v, slots, new_v)
    mask = _mask(q.shape[1], k.shape[1], ops.cast(length, ms.int64), causal, window, segments)
    return narrow(_attend(widen(q), widen(k), widen(v), mask, scale if scaled else None, softcap), q.dtype)


def on_ascend(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor,
    order: int, causal: bool, window: int, scaled: bool, scale: float, softcap: float, segmented: bool,
) -> tuple[Tensor, None]:  # fmt: skip
    sizes = _sizes_for_flash(q, k, order)
    if softcap or sizes is None:
        return unfused(q, k, v, segments, order, causal, window, scaled, scale, softcap, segmented)
    heads, width, earlier = sizes
    q, k, v = _as_bshd(q, order), _as_bshd(k, order), _as_bshd(v, order)
    looks_back = causal or window > 0
    hidden, blind, mode, before, after = None, None, _FULL_MASK, _UNLIMITED, _UNLIMITED
    if segmented or (looks_back and earlier is None):
        visible, unseen = _mask(
            q.shape[1], k.shape[1], k.shape[1], causal, window, segments if segmented else None
        )
        blind = ops.logical_not(visible.any(2)).reshape(-1, q.shape[1], 1, 1)
        q, k, v = _zeroed(q, blind), _zeroed(k, unseen), _zeroed(v, unseen)
        # The kernel needs a key for every row. So a row that sees none gets the first, and is zeroed after.
        given = ops.logical_and(blind.reshape(-1, q.shape[1], 1), _count_up(k.shape[1]) == 0)
        hidden = ops.expand_dims(ops.logical_not(ops.logical_or(visible, given)), 1)
        hidden = ops.broadcast_to(hidden, (q.shape[0], 1, q.shape[1], k.shape[1]))
        after = earlier if looks_back and earlier is not None else _UNLIMITED  # lets it skip the later keys
    elif window:
        hidden, mode, before, after = _triangle(), _BAND_FROM_THE_END, window - 1, 0
    elif causal:
        hidden, mode = _triangle(), _CAUSAL_FROM_THE_END
    y = ops.flash_attention_score(
        q, k, v, heads, attn_mask=hidden, scalar_value=scale if scaled else width**-0.5,
        pre_tokens=before, next_tokens=after, input_layout="BSND", sparse_mode=mode,
    )  # fmt: skip
    return _from_bshd(y if blind is None else _zeroed(y, blind), order), None


def _flash_sizes(q: Any, k: Any, dtype: Any, order: int) -> tuple[int, int, int | None] | None:
    """None unless the call is known to be within flash_attention_score's documented limits.

    Else the heads, the head size, and how many keys come before the first query, if that is known and not negative.
    """
    if -2 in q or -2 in k or 0 in q or 0 in k or dtype == ms.float32:
        return None
    letters = LAYOUTS[order].replace("T", "S")
    size, keys = dict(zip(letters, q, strict=True)), k[letters.index("S")]
    fits = 0 < size["H"] <= 256 and 0 < size["D"] <= 512 and size["D"] % 16 == 0
    if not fits or size.get("B", 1) > 2048 or max(size["S"], keys) > 512 * 1024:
        return None
    return size["H"], size["D"], keys - size["S"] if 0 < size["S"] <= keys else None


_sizes_for_flash = Staged(
    "sizes_for_flash_attention",
    lambda q, k, order: _flash_sizes(q.shape, k.shape, q.dtype, order),
    lambda q, k, order: _flash_sizes(q["shape"], k["shape"], q["dtype"].element_type(), order["value"]),
)


@ops.constexpr(reuse_result=False)
@functools.cache
def _triangle() -> Tensor:
    """What the causal and band modes take for a mask, at any length."""
    return Tensor(np.triu(np.ones((2048, 2048), bool), 1))


def _as_bshd(x: Tensor, order: int) -> Tensor:
    """Also where a graph knows x's rank only from the layout."""
    layout, shape = LAYOUTS[order], ops.shape(x)
    if layout == "THD":
        return x.reshape(1, shape[0], shape[1], shape[2])
    x = x.reshape(shape[0], shape[1], shape[2], shape[3])
    return x if layout == "BSHD" else ops.transpose(x, _TO_BSHD[layout])


def _from_bshd(y: Tensor, order: int) -> Tensor:
    layout = LAYOUTS[order]
    if layout == "THD":
        return y.reshape(y.shape[1], y.shape[2], y.shape[3])
    return y if layout == "BSHD" else ops.transpose(y, _TO_BSHD[layout])


def _count_up(length: int) -> Tensor:
    return ops.range(0, length, 1, _UNLIMITED)


def _zeroed(x: Tensor, where: Tensor) -> Tensor:
    return ops.masked_fill(x, where, 0.0)


def _mask(queries: int, keys: int, end: Any, causal: bool, window: int, segments: Tensor | None) -> Any:
    """Whether a query sees a key, [1 or B, queries, keys], and which keys are padding or past `end`."""
    key, token = (
        _count_up(keys).reshape(1, 1, keys),
        _count_up(queries).reshape(1, queries, 1) + end - queries,
    )
    real = key < end
    visible = key <= token if causal or window > 0 else key - token < _UNLIMITED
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
    return _zeroed(ops.transpose(y.reshape(batch, heads, queries, width), (0, 2, 1, 3)), blind)
