"""Attention on an NPU, through the vendor's flash attention, which holds no scores.

`on_npu` takes the kernel's inputs and attributes (tiling/attention_shape.h). Everything else here is BSHD.
"""

import functools
import warnings
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ...runtime.staging import in_graph
from ..rope import LAYOUTS
from .built_in import UNLIMITED, as_bshd, count_up, from_bshd, unfused, visibility
from .documents import MOST_SEQUENCES, MOST_TOKENS, Documents, documents_of
from .shapes import of_shapes

LONG_DOCUMENT = 1024  # the mean length from which the gradient has a faster kernel, in 16 bits
_FULL_MASK, _CAUSAL_FROM_THE_END, _BAND_FROM_THE_END = 0, 3, 4  # the vendor's `sparse_mode`
_WITH_BLIND_ROWS = 2  # its `inner_precise`

# The heads, the scale, whether later keys are hidden, and the window or 0.
Rule = tuple[int, float, bool, int]


def on_npu(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor,
    order: int, causal: bool, window: int, scaled: bool, scale: float, softcap: float, segmented: bool,
) -> tuple[Tensor, None]:  # fmt: skip
    rule = flash_rule(q, k, v, (order, causal, window, scaled, scale, softcap, segmented))
    if rule is None:
        return unfused(q, k, v, segments, order, causal, window, scaled, scale, softcap, segmented)
    q, k, v = as_bshd(q, order), as_bshd(k, order), as_bshd(v, order)
    earlier = _earlier_keys(q, k)
    if segmented and earlier == 0:
        y = by_documents(q, k, v, documents_of(q, None, segments), rule)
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
    q, k = _as_wide_as(q, v), _as_wide_as(k, v)
    layout, shape = "BSND", (q.shape[0], q.shape[1], heads, v.shape[3])
    if q_ends is not None:
        layout, q, k, v = "TND", _tokens(q), _tokens(k), _tokens(v)
    mode = _BAND_FROM_THE_END if window else _CAUSAL_FROM_THE_END if causal else _FULL_MASK
    y = ops.flash_attention_score(
        q, k, v, heads, attn_mask=_triangle() if causal else None,
        actual_seq_qlen=q_ends, actual_seq_kvlen=k_ends, scalar_value=scale,
        pre_tokens=window - 1 if window else UNLIMITED, next_tokens=0 if causal else UNLIMITED,
        inner_precise=precision, input_layout=layout, sparse_mode=mode,
    )  # fmt: skip
    return y if q_ends is None else y.reshape(shape)


def flash_with_mask(q: Tensor, k: Tensor, v: Tensor, hidden: Tensor, rule: Rule, earlier: Any) -> Tensor:
    """`hidden` is [B, 1, queries, keys], and leaves each query a key.

    Knowing how many keys come before the first query, the kernel skips those that the rule hides.
    """
    heads, scale, causal, window = rule
    banded = causal and earlier is not None
    return ops.flash_attention_score(
        _as_wide_as(q, v), _as_wide_as(k, v), v, heads, attn_mask=hidden, scalar_value=scale, input_layout="BSND",
        pre_tokens=max(window - 1 - earlier, 0) if banded and window else UNLIMITED,
        next_tokens=earlier if banded else UNLIMITED,
    )  # fmt: skip


def by_documents(q: Tensor, k: Tensor, v: Tensor, documents: Documents, rule: Rule) -> Tensor:
    """For as many queries as keys."""
    ids, ends, padded_ends, alone, moves, padding, apart = documents
    if not _needs_exact_ends(q, rule[3], q.dtype == ms.float32):
        ends = padded_ends
    if rule[3]:  # noqa: SIM102  (in a graph, only `apart` is a tensor)
        if apart:  # the window counts the tokens that lie between, which moving would take out
            return _masked(q, k, v, ids, rule)
    _require_room(q, 0 if in_graph() else len(ends))
    if moves is not None:
        q, k, v = _moved(q, moves[0]), _moved(k, moves[0]), _moved(v, moves[0])
    if padding is not None:
        q, k, v = zeroed(q, padding), zeroed(k, padding), zeroed(v, padding)
    y = flash(q, k, v, rule, ends, ends)
    if alone is not None:  # such a token's result is its value
        shared, width = v.shape[2], v.shape[3]
        by_groups = y.reshape(-1, shared, rule[0] // shared, width)
        y = ops.where(alone.reshape(-1, 1, 1, 1), v.reshape(-1, shared, 1, width), by_groups).reshape(y.shape)
    return y if moves is None else _moved(y, moves[1])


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


def _as_wide_as(x: Tensor, v: Tensor) -> Tensor:
    """The kernel takes no values that are wider than the keys. Channels of zeros change no score."""
    missing = v.shape[-1] - x.shape[-1]
    return mint.nn.functional.pad(x, (0, missing)) if missing > 0 else x


def zeroed(x: Tensor, where: Tensor) -> Tensor:
    """One launch, where `masked_fill` has two."""
    return ops.where(where, _zero(x.dtype), x)


def _tokens(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[2], x.shape[3])


def _moved(x: Tensor, order: Tensor) -> Tensor:
    return mint.index_select(_tokens(x), 0, order).reshape(x.shape)


@ops.constexpr(reuse_result=False)
@functools.cache
def _triangle() -> Tensor:
    """What the causal and band modes take for a mask, at any length."""
    return Tensor(np.triu(np.ones((2048, 2048), bool), 1))


@ops.constexpr(reuse_result=False)
def _zero(dtype: Any) -> Tensor:
    return Tensor(np.zeros((), np.float32), dtype)


@of_shapes
def _earlier_keys(q: Any, k: Any) -> int | None:
    """How many keys come before the first query, if that is known and not negative."""
    return k[1] - q[1] if 0 < q[1] <= k[1] else None


@of_shapes
def _needs_exact_ends(q: Any, window: int, is_float32: bool) -> bool:
    """With a window, empty documents keep the gradient off that kernel (`isTndSABHit` in CANN).

    Without them the list has a dynamic length, and a graph then waits for the device at every attention.
    """
    return window > 0 and q[1] >= LONG_DOCUMENT and not is_float32


@of_shapes
def _require_room(q: Any, documents: int) -> None:
    tokens = q[0] * q[1] if min(q[:2]) > 0 else 0
    for count, most, kind in ((tokens, MOST_TOKENS, "tokens"), (documents, MOST_SEQUENCES, "documents")):
        if count > most:
            raise ValueError(
                f"attention: the batch has {count} {kind}, but with documents or padding an NPU takes at "
                f"most {most} in a call. Use a smaller batch."
            )


@of_shapes
def flash_rule(q: Any, k: Any, v: Any, attrs: Any) -> Rule | None:
    """None if the call is empty, or is not known to be within the vendor's limits."""
    order, causal, window, scaled, scale, softcap, _ = attrs
    if 0 in q or 0 in k or 0 in v:
        return None
    letters = LAYOUTS[order].replace("T", "S")
    size, keys = dict(zip(letters, q, strict=False)), dict(zip(letters, k, strict=False)).get("S", -1)
    if obstacle := "a soft cap" if softcap else _beyond_limits(size, keys, v[-1]):
        _warn_once(obstacle)
        return None
    scale = scale if scaled else size["D"] ** -0.5
    return size["H"], scale, causal or window > 0, 0 if 0 < keys <= window else window


def _beyond_limits(size: dict[str, int], keys: int, value_size: int) -> str | None:
    if min(size.get("H", -1), size.get("D", -1), value_size) < 0:
        return "a graph whose head count or head size is dynamic"
    limits = {
        "more than 256 heads": size["H"] > 256,
        "a head size above 512": max(size["D"], value_size) > 512,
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
