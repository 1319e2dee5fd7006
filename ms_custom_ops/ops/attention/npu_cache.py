"""Attention over a key-value cache on an NPU. The host works out which keys count, so this is never compiled.

The vendor's kernels read the cache where it lies, and nothing past `length`.
"""

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ...runtime.staging import in_graph
from .built_in import store, unfused_cached
from .documents import MOST_SEQUENCES, MOST_TOKENS
from .npu import Rule, flash, flash_rule, flash_with_mask, zeroed


def cached_on_npu(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor, length: Tensor, slots: Tensor, new_k: Tensor, new_v: Tensor,
    order: int, causal: bool, window: int, scaled: bool, scale: float, softcap: float, segmented: bool,
) -> Tensor:  # fmt: skip
    attrs = order, causal, window, scaled, scale, softcap, segmented
    rule = None if in_graph() else flash_rule(q, k, v, attrs)
    if rule is None:
        return unfused_cached(q, k, v, segments, length, slots, new_k, new_v, *attrs)
    return _eagerly(q, k, v, segments, length, slots, new_k, new_v, rule)


def _eagerly(
    q: Tensor, k: Tensor, v: Tensor, segments: Tensor, length: Tensor, slots: Tensor, new_k: Tensor, new_v: Tensor,
    rule: Rule,
) -> Tensor:  # fmt: skip
    (batch, queries, _, _), room = q.shape, k.shape[1]
    ids = np.broadcast_to(segments.asnumpy(), (batch, room))[:, : length.asnumpy()[0]]
    padding = ids[:, -queries:, None, None] < 0
    if padding.any():  # a mask does not hide a NaN
        new_k, new_v = zeroed(new_k, Tensor(padding)), zeroed(new_v, Tensor(padding))
    store(k, slots, new_k)
    store(v, slots, new_v)

    if _suits_decoding_kernel(q, k):
        y = _step(q, k, v, ids, rule)
    elif ends := _sequence_ends(ids, queries, room):
        y = flash(q, k, v, rule, *ends)
    else:
        y = ops.concat([_masked_row(q, k, v, ids, row, rule) for row in range(batch)])
    return zeroed(y, Tensor(padding)) if padding.any() else y


def _suits_decoding_kernel(q: Tensor, k: Tensor) -> bool:
    _, queries, heads, width = q.shape
    return queries == 1 and q.dtype != ms.float32 and heads <= 64 * k.shape[2] and width % 16 == 0


def _step(q: Tensor, k: Tensor, v: Tensor, ids: np.ndarray, rule: Rule) -> Tensor:
    heads, scale, _, window = rule
    (batch, length), hidden, mask = ids.shape, _hidden(ids, 1, window), None
    if hidden.any():
        mask = Tensor(np.pad(hidden, [(0, 0)] * 3 + [(0, k.shape[1] - length)], constant_values=True))
    return ops.fused_infer_attention_score(
        q, k, v, atten_mask=mask, actual_seq_lengths_kv=[length] * batch,
        num_heads=heads, num_key_value_heads=k.shape[2], scale=scale, input_layout="BSND", inner_precise=0,
    )[0]  # fmt: skip


def _sequence_ends(ids: np.ndarray, queries: int, room: int) -> tuple[list[int], list[int]] | None:
    """Each run of an id is a sequence, and so are a row's unused slots, with no query. None if that will not do."""
    q_ends, k_ends = [], []
    for index, row in enumerate(ids):
        ends = np.append(np.flatnonzero(np.diff(row)) + 1, len(row))
        documents = row[ends - 1][row[ends - 1] >= 0]
        if len(set(documents)) < len(documents):
            return None
        ends = np.append(ends, room) if len(row) < room else ends
        q_ends += (np.clip(ends - (len(row) - queries), 0, queries) + index * queries).tolist()
        k_ends += (ends + index * room).tolist()
    return (q_ends, k_ends) if len(k_ends) <= MOST_SEQUENCES and k_ends[-1] <= MOST_TOKENS else None


def _masked_row(q: Tensor, k: Tensor, v: Tensor, ids: np.ndarray, index: int, rule: Rule) -> Tensor:
    """One row's keys are contiguous without the unused slots."""
    row, queries, length = slice(index, index + 1), q.shape[1], ids.shape[1]
    hidden = Tensor(_hidden(ids[row], queries, rule[3]))
    return flash_with_mask(q[row], k[row, :length], v[row, :length], hidden, rule, length - queries)


def _hidden(ids: np.ndarray, queries: int, window: int) -> np.ndarray:
    """[B, 1, queries, keys]. Padding sees itself, since the kernels need a key for every query."""
    keys = np.arange(ids.shape[1])
    own = keys[-queries:, None]
    seen = (keys <= own) & (keys > own - (window or len(keys)))
    return ~(seen & (ids[:, None, None] == ids[:, None, -queries:, None]))
