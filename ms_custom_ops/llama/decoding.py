"""A call of the model with a cache: its checks, and running the forward pass or replaying it."""

import itertools
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from .. import _mindspore
from .._mindspore import AtCompileTime, cells
from ..runtime.recorder import Recorder
from .arguments import checked_prompt, require_known_ids
from .cache import IDS, OTHER_LAYERS, POSITIONS, KVCache, Step, refuse_in_graph, require_cache
from .cells import CausalAttention
from .snapshot import Snapshot

_CALLER = "LlamaForCausalLM"


class ScratchCache(KVCache):
    """It serves one request, so nobody will ask which weights filled it."""


def _decode(
    model: Any, input_ids: Tensor, labels: Any, positions: Any, mask: Any, cache: KVCache, keep: int
) -> Tensor:
    require_cache(_CALLER, cache)
    if labels is not None:
        raise ValueError(f"{_CALLER}: a cache is for inference, so it takes no labels")
    if cache.length and cache.filled_by is None:
        raise ValueError(f"{_CALLER}: blocks filled this cache, so its ids are unknown. Use a new one")
    _, ids, real = checked_prompt(_CALLER, input_ids, mask, model.config.vocab_size)
    new = cache.next_tokens(ids, None if positions is None else positions.asnumpy(), real)
    logits = cells.without_gradients(_append, model, cache, new, min(keep or ids.shape[1], ids.shape[1]))
    return _WithoutGradient()(logits, *model.trainable_params()) if _mindspore.records_gradients() else logits


# decode(model, input_ids, labels, positions, attention_mask, cache, logits_to_keep)
decode = AtCompileTime("decode", _decode, refuse_in_graph)


class _WithoutGradient(nn.Cell):
    """Makes a gradient through the cache an error rather than zeros."""

    def construct(self, logits: Tensor, *_weights: Tensor) -> Tensor:
        return logits.copy()

    def bprop(self, *_: Any) -> None:
        raise ValueError(f"{_CALLER}: a cache is for inference, so its logits have no gradient")


def _append(model: Any, cache: KVCache, new: np.ndarray, keep: int) -> Tensor:
    """The model computes as it is now, over the keys that are stored, unless those are of no use to it."""
    tokens, snapshot = cache.followed_by(new), cache.filled_by
    is_own = snapshot is not None and snapshot.model is model
    if snapshot is None or not (is_own and snapshot.holds()):
        snapshot = Snapshot(model)
        if is_own:
            cache.checksum, cache.replay, cache.filled_by = None, None, snapshot
    require_room(_CALLER, snapshot.rotary, new[POSITIONS].max() + 1, f"{tokens.shape[2]} tokens")
    if is_own and cache.length and not _needs_new_keys(snapshot.rotary, cache.tokens, new):
        return _read(snapshot, cache, tokens, new.shape[2], keep)

    require_known_ids(_CALLER, tokens[IDS], model.config.vocab_size)
    fresh = KVCache()
    logits = _read(snapshot, fresh, tokens, tokens.shape[2], keep)
    fresh.filled_by = snapshot if snapshot.holds() else Snapshot(model)  # a first call initialises weights
    fresh.checksum = None if isinstance(cache, ScratchCache) else fresh.filled_by.checksum()
    cache.become(fresh)
    return logits


def _read(snapshot: Snapshot, cache: KVCache, tokens: np.ndarray, count: int, keep: int) -> Tensor:
    """Reads the last `count` of the tokens. The cache counts them only once every layer has stored them."""

    def forward(ids: Tensor, positions: Tensor, *rest: Tensor) -> Tensor:
        calls = itertools.count()
        logits = snapshot.model._logits_of(ids, positions, Step(cache, calls, positions, *rest), None, keep)
        _require_every_layer(snapshot, cache, next(calls))
        return logits

    arrays = cache.step_arrays(tokens, count)
    may_record = snapshot.is_as_built and _mindspore.amp_strategy() is None
    if may_record and cache.replay is not None and cache.replay.takes(arrays):
        logits = cache.replay(arrays)
    elif may_record and ms.get_context("device_target") == "CPU":
        cache.replay, recorder = None, Recorder(keeps_launches=count == 1)
        logits = recorder.run(forward, arrays)
        cache.replay = recorder.replay(snapshot.tensors + cache.buffers())
    else:
        cache.replay = None
        logits = forward(*map(Tensor, arrays))
    cache.tokens = tokens
    return logits


def _require_every_layer(snapshot: Snapshot, cache: KVCache, calls: int) -> None:
    """An attention that is not handed the cache would see only the new tokens."""
    if calls < sum(isinstance(cell, CausalAttention) for cell in snapshot.cells):
        raise TypeError(
            f"{_CALLER}: an attention layer did not get the cache. A cell or a hook around it needs to hand "
            "`cache` on. To skip a layer, take it out of the model"
        )
    if calls != len(cache.layers):
        raise ValueError(OTHER_LAYERS)


def keep_prefix(model: Any, cache: KVCache, tokens: np.ndarray) -> None:
    """Leaves in the cache what this model, as it is now, would store for a part of these tokens."""
    snapshot, common = cache.filled_by, min(cache.length, tokens.shape[2] - 1)
    if snapshot is None or snapshot.model is not model or cache.tokens.shape[1] != tokens.shape[1]:
        cache.clear()
        return
    differs = (cache.tokens[:, :, :common] != tokens[:, :, :common]).any((0, 1))
    kept = cache.tokens[:, :, : differs.argmax() if differs.any() else common]
    rotary = snapshot.rotary
    if _is_long(rotary, cache.tokens):
        alike = not _is_dynamic(rotary) and _is_long(rotary, kept)
    else:
        alike = not _is_long(rotary, tokens)
    if alike and kept.size and snapshot.holds() and cache.checksum == snapshot.checksum():
        cache.tokens = kept
    else:
        cache.clear()


def require_room(caller: str, rotary: Any, positions: int, request: str) -> None:
    if rotary is not None and rotary._trained is None and positions > rotary.max_positions:
        raise ValueError(f"{caller}: {request} do not fit the model's {rotary.max_positions} positions")


def _needs_new_keys(rotary: Any, held: np.ndarray, new: np.ndarray) -> bool:
    """Past the trained length, longrope and dynamic RoPE turn the earlier keys differently too.

    Dynamic RoPE does so at every length. As in transformers, a one-token step keeps the keys as they are.
    """
    if _is_dynamic(rotary):
        return new.shape[2] > 1 and (_is_long(rotary, held) or _is_long(rotary, new))
    return _is_long(rotary, new) and not _is_long(rotary, held)


def _is_dynamic(rotary: Any) -> bool:
    return rotary is not None and bool(rotary._growth)


def _is_long(rotary: Any, tokens: np.ndarray) -> bool:
    trained = None if rotary is None else rotary._trained
    return trained is not None and tokens[POSITIONS].max(initial=0) >= trained
