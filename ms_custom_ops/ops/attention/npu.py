"""Attention on an NPU, through the vendor's flash attention, which holds no scores.

`on_npu` takes the kernel's inputs and attributes (tiling/attention_shape.h). Everything else here is BSHD.
"""

import functools
import warnings
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..._mindspore import AtCompileTime
from ..rope import LAYOUTS
from .built_in import UNLIMITED, as_bshd, count_up, from_bshd, unfused, visibility

MOST_SEQUENCES = 2048  # in one call, by CANN's manual
_FULL_MASK, _CAUSAL_FROM_THE_END, _BAND_FROM_THE_END = 0, 3, 4  # the vendor's `sparse_mode`
_WITH_BLIND_ROWS = 2  # its `inner_precise`

Rule = tuple[
    int, float, bool, int
]  # the heads, the scale, whether later keys are hidden, and the window or 0


def on_npu(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor,
    order: int, causal: bool, window: int, scaled: bool, scale: float, softcap: float, segmented: bool,
) -> tuple[Tensor, None]:  # fmt: skip
    rule = flash_rule(q, k, (order, causal, window, scaled, scale, softcap, segmented))
    if rule is None:
        return unfused(q, k, v, segments, order, causal, window, scaled, scale, softcap, segmented)
    q, k, v = as_bshd(q, order), as_bshd(k, order), as_bshd(v, order)
    earlier = _earlier_keys(q, k)
    if segmented and earlier == 0:
        y = by_segments(q, k, v, segments, rule)
    elif segmented:
        y = _masked(q, k, v, segments, rule)
    elif earlier is None and rule[2]:
        blind = (count_up(q.shape[1]) < q.shape[1] - k.shape[1]).reshape(1, -1, 1, 1)
        y = zeroed(flash(zeroed(q, blind), k, v, rule, None, None, _WITH_BLIND_ROWS), blind)
    else:
        y = flash(q, k, v, rule)
    return from_bshd(y, order), None


def flash(
    q: Tensor, k: Tensor, v: Tensor, rule: Rule, q_ends: Any = None, k_ends: Any = None, precision: int = 0
) -> Tensor:
    """With ends, the batch is one run of tokens, which they cut into sequences."""
    heads, scale, causal, window = rule
    layout, shape = "BSND", q.shape
    if q_ends is not None:
        layout, q, k, v = "TND", _tokens(q), _tokens(k), _tokens(v)
    mode = _BAND_FROM_THE_END if window else _CAUSAL_FROM_THE_END if causal else _FULL_MASK
    y = ops.flash_attention_score(
        q, k, v, heads, attn_mask=_triangle() if causal else None,
        actual_seq_qlen=q_ends, actual_seq_kvlen=k_ends, scalar_value=scale,
        pre_tokens=window - 1 if window else UNLIMITED, next_tokens=0 if causal else UNLIMITED,
        inner_precise=precision, input_layout=layout, sparse_mode=mode,
    )  # fmt: skip
    return y.reshape(shape)


def flash_with_mask(q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, rule: Rule, earlier: Any) -> Tensor:
    """`hidden` is [B, 1, queries, keys], and leaves each query a key.

    Knowing how many keys come before the first query, the kernel skips those that the rule hides.
    """
    heads, scale, causal, window = rule
    banded = causal and earlier is not None
    return ops.flash_attention_score(
        q, k, v, heads, attn_mask=hidden, scalar_value=scale, input_layout="BSND",
        pre_tokens=max(window - 1 - earlier, 0) if banded and window else UNLIMITED,
        next_tokens=earlier if banded else UNLIMITED,
    )  # fmt: skip


def by_documents(q: Tensor, k: Tensor, v: Tensor, starts: Tensor, rule: Rule) -> Tensor:
    """`starts` is [B, S] or [1, S], and true for the first token of each document and of each row."""
    starts = _every_row(starts, q)
    starts, most = starts.reshape(-1), _most_documents(starts)
    if most is not None:
        ends = _ends(starts, most)
        return flash(q, k, v, rule, ends, ends)
    # Rows that are padded with position 0 hold too many documents of one token. Their result is their value.
    alone = ops.logical_and(starts, ops.concat((starts[1:], starts[:1]), 0))
    joined = ops.logical_and(alone, ops.concat((starts[:1] != starts[:1], alone[:-1]), 0))
    ends = _ends(starts != joined, MOST_SEQUENCES)
    y = flash(q, k, v, rule, ends, ends).reshape(-1, v.shape[2], q.shape[2] // v.shape[2], v.shape[3])
    return ops.where(alone.reshape(-1, 1, 1, 1), v.reshape(-1, v.shape[2], 1, v.shape[3]), y).reshape(q.shape)


def _ends(starts: Tensor, count: int) -> Tensor:
    """A graph needs a fixed count, so the last ones end empty sequences."""
    document = mint.cumsum(starts, 0, ms.int64)
    return ops.stop_gradient(mint.searchsorted(document, _one_to(count), right=True))


def by_segments(q: Tensor, k: Tensor, v: Tensor, segments: Tensor, rule: Rule) -> Tensor:
    """For as many queries as keys. Sorting a row by its ids makes a document of each id."""
    batch, length = q.shape[0], q.shape[1]
    ids, order = mint.sort(_every_row(segments.reshape(-1, length), q), dim=1, stable=True)
    ids, order = ops.stop_gradient(ids), ops.stop_gradient(order)
    starts = ops.logical_or(ids != left_neighbours(ids), count_up(length) == 0)
    if rule[3]:  # a window counts the tokens that lie between, which sorting takes out
        follows = ops.logical_or(order == left_neighbours(order) + 1, ops.logical_or(starts, ids < 0))
        if not follows.all():
            return _masked(q, k, v, segments, rule)
    order = (order + count_up(batch).reshape(-1, 1) * length).reshape(-1)
    padding = (ids < 0).reshape(batch, length, 1, 1)
    q, k, v = _moved(q, order), _moved(k, order), _moved(v, order)
    y = by_documents(zeroed(q, padding), zeroed(k, padding), zeroed(v, padding), starts, rule)
    return _moved(y, ops.stop_gradient(mint.sort(order, dim=0)[1]))


def _masked(q: Tensor, k: Tensor, v: Tensor, segments: Tensor, rule: Rule) -> Tensor:
    (batch, queries, _, _), keys = q.shape, k.shape[1]
    visible, unseen = visibility(queries, keys, keys, rule[2], rule[3], segments)
    blind = ops.logical_not(visible.any(2)).reshape(-1, queries, 1, 1)
    # The kernel needs a key for every row. So a row that sees none gets its own, and is zeroed after.
    own = ops.maximum(count_up(queries) + keys - queries, 0).reshape(-1, 1)
    given = ops.logical_and(blind.reshape(-1, queries, 1), count_up(keys) == own)
    hidden = ops.expand_dims(ops.logical_not(ops.logical_or(visible, given)), 1)
    hidden = ops.broadcast_to(hidden, (batch, 1, queries, keys))
    y = flash_with_mask(
        zeroed(q, blind), zeroed(k, unseen), zeroed(v, unseen), hidden, rule, _earlier_keys(q, k)
    )
    return zeroed(y, blind)


def _every_row(rows: Tensor, q: Tensor) -> Tensor:
    return rows if _has_every_row(rows, q) else ops.broadcast_to(rows, (q.shape[0], q.shape[1]))


def left_neighbours(rows: Tensor) -> Tensor:
    """The first of each row has itself."""
    return ops.gather(rows, ops.maximum(ops.range(-1, rows.shape[1] - 1, 1, UNLIMITED), 0), 1)


def zeroed(x: Tensor, where: Tensor) -> Tensor:
    """One launch, where `masked_fill` has two."""
    return ops.where(where, _zero(x.dtype), x)


def _tokens(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[2], x.shape[3])


def _moved(x: Tensor, order: Tensor) -> Tensor:
    return ops.gather(_tokens(x), order, 0).reshape(x.shape)


@ops.constexpr(reuse_result=False)
@functools.cache
def _triangle() -> Tensor:
    """What the causal and band modes take for a mask, at any length."""
    return Tensor(np.triu(np.ones((2048, 2048), bool), 1))


@ops.constexpr(reuse_result=False)
def _one_to(count: int) -> Tensor:
    return Tensor(np.arange(1, count + 1))


@ops.constexpr(reuse_result=False)
def _zero(dtype: Any) -> Tensor:
    return Tensor(np.zeros((), np.float32), dtype)


def _of_shapes(function: Any) -> AtCompileTime:
    """Calls `function` with the tensors' shapes, in which a graph has -1 for an unknown length."""
    return AtCompileTime(
        function.__name__,
        lambda *args: function(*[x.shape if isinstance(x, Tensor) else x for x in args]),
        lambda *args: function(
            *[tuple(x["shape"]) if isinstance(x["dtype"], ms.dtype.TensorType) else x["value"] for x in args]
        ),
    )


@_of_shapes
def _earlier_keys(q: Any, k: Any) -> int | None:
    """How many keys come before the first query, if that is known and not negative."""
    return k[1] - q[1] if 0 < q[1] <= k[1] else None


@_of_shapes
def _has_every_row(rows: Any, q: Any) -> bool:
    return rows[0] == q[0] > 0


@_of_shapes
def _most_documents(starts: Any) -> int | None:
    """None unless the vendor's kernel is known to have room for that many."""
    tokens = starts[0] * starts[1]
    return tokens if min(starts) > 0 and tokens <= MOST_SEQUENCES else None


@_of_shapes
def flash_rule(q: Any, k: Any, attrs: Any) -> Rule | None:
    """None if the call is empty, or is not known to be within the vendor's limits."""
    order, causal, window, scaled, scale, softcap, _ = attrs
    if 0 in q or 0 in k:
        return None
    letters = LAYOUTS[order].replace("T", "S")
    size, keys = dict(zip(letters, q, strict=False)), dict(zip(letters, k, strict=False)).get("S", -1)
    if obstacle := "a soft cap" if softcap else _beyond_limits(size, keys):
        _warn_once(obstacle)
        return None
    scale = scale if scaled else size["D"] ** -0.5
    return size["H"], scale, causal or window > 0, 0 if 0 < keys <= window else window


def _beyond_limits(size: dict[str, int], keys: int) -> str | None:
    if min(size.get("H", -1), size.get("D", -1)) < 0:
        return "a graph whose head count or head size is dynamic"
    limits = {
        "more than 256 heads": size["H"] > 256,
        "a head size above 512": size["D"] > 512,
        f"more than {MOST_SEQUENCES} rows": size.get("B", 1) > MOST_SEQUENCES,
        "more than 524288 tokens in a row": max(size["S"], keys) > 512 * 1024,
    }
    return next((limit for limit, exceeded in limits.items() if exceeded), None)


@functools.cache
def _warn_once(obstacle: str) -> None:
    warnings.warn(
        f"attention: the NPU's flash attention does not take {obstacle}. "
        "Such calls run unfused, and hold a float32 score for every head, query and key.",
        stacklevel=2,
    )
