"""The key-value cache."""

import dataclasses
from collections.abc import Hashable, Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from .._mindspore import AtCompileTime, cells
from ..layers.base import Layer
from ..ops.attention.function import cached_attention
from ..runtime.recorder import Replay
from .snapshot import Snapshot

IDS, POSITIONS, SEGMENTS = range(3)  # the first axis of `tokens`
SPARE_SLOTS = 256
OTHER_LAYERS = "KVCache: other layers filled it. Use a new one, or clear() it"


class KVCache:
    """The keys and values of the tokens that a model has read. `length` counts those tokens.

    Pass it as `cache` to a model, to `generate` or to `stream`; or to blocks, in a decoding loop of your own.
    """

    def __init__(self) -> None:
        self.tokens = np.zeros((3, 0, 0), np.int32)  # [3, B, length]; replaced, and never written
        self.slots = 0
        # A model's layers are numbered in the order of their calls. Blocks on their own are their own keys.
        self.layers: dict[Hashable, _LayerCache] = {}
        self.filled_by: Snapshot | None = None  # None if blocks filled it
        self.checksum: bytes | None = None  # of the weights that filled it; None if they changed meanwhile
        self.replay: Replay | None = None  # of a one-token step into these buffers

    @property
    def length(self) -> int:
        return self.tokens.shape[2]

    def clear(self) -> None:
        """Forget every token, and free the memory."""
        self.become(KVCache())

    def become(self, other: "KVCache") -> None:
        """In one assignment, which an interrupt cannot leave half done."""
        self.__dict__ = vars(other)

    def __copy__(self) -> "KVCache":
        twin = KVCache()
        vars(twin).update(vars(self), layers={key: x.copy() for key, x in self.layers.items()}, replay=None)
        return twin

    def __deepcopy__(self, _memo: Any) -> "KVCache":
        return self.__copy__()

    def next_tokens(self, ids: np.ndarray, positions: np.ndarray | None, real: np.ndarray) -> np.ndarray:
        """The `tokens` of a further [B, S]. Positions go on from the last, unless they are given."""
        if self.length and len(ids) != self.tokens.shape[1]:
            raise ValueError(f"KVCache: it holds {self.tokens.shape[1]} rows, but the batch has {len(ids)}")
        tokens = np.zeros((3, *ids.shape), np.int32)
        tokens[IDS], tokens[SEGMENTS] = ids, -1
        for row, kept in enumerate(real):
            held = np.flatnonzero(self.tokens[SEGMENTS, row] >= 0) if self.length else np.zeros(0, int)
            _, last, document = self.tokens[:, row, held[-1]] if len(held) else (0, -1, 0)
            new = last + kept.cumsum() if positions is None else np.broadcast_to(positions, ids.shape)[row]
            tokens[POSITIONS, row, kept] = new[kept]
            tokens[SEGMENTS, row, kept] = document + (np.diff(new[kept], prepend=last) <= 0).cumsum()
        return tokens

    def followed_by(self, new: np.ndarray) -> np.ndarray:
        return np.concatenate((self.tokens, new), 2) if self.length else new

    def step_arrays(self, tokens: np.ndarray, count: int) -> list[np.ndarray]:
        """The ids of the last `count` of these tokens, and then what a `Step` takes. It makes room for them."""
        _, batch, length = tokens.shape
        if length > self.slots:
            self.slots = length + max(self.slots, SPARE_SLOTS)
        segments = np.zeros((batch, self.slots), np.int32)
        segments[:, :length] = tokens[SEGMENTS]
        places = np.indices((batch, count)).transpose(1, 2, 0) + np.array([0, length - count])
        arrays = tokens[IDS, :, -count:], tokens[POSITIONS, :, -count:], segments, [length], places
        return [np.array(x, np.int32, order="C") for x in arrays]

    def buffers(self) -> list[Tensor]:
        return [x for layer in self.layers.values() for x in layer.buffers]


@dataclasses.dataclass
class _LayerCache:
    buffers: tuple[Tensor, ...] = ()  # the keys and the values, each [B, slots, key-value heads, D]
    length: int = 0  # kept only for a block on its own

    def fit(self, slots: int, k: Tensor) -> tuple[Tensor, ...]:
        """The buffers, with that many slots and with k's dtype."""
        shape = (k.shape[0], slots, *k.shape[2:])
        if self.buffers and self.buffers[0].shape[2:] != shape[2:]:
            raise ValueError(OTHER_LAYERS)
        if not self.buffers or self.buffers[0].shape != shape or self.buffers[0].dtype != k.dtype:
            self.buffers = tuple(_grown(old, shape, k.dtype) for old in self.buffers or (None, None))
        return self.buffers

    def copy(self) -> "_LayerCache":
        return _LayerCache(tuple(_grown(x, x.shape, x.dtype) for x in self.buffers), self.length)


def _grown(old: Tensor | None, shape: tuple[int, ...], dtype: Any) -> Tensor:
    if ms.get_context("device_target") == "CPU":
        new = np.zeros(shape, str(dtype).lower())
        if old is not None:
            new[:, : old.shape[1]] = old.asnumpy()
        return Tensor(new)
    grown = ops.zeros(shape, dtype)
    if old is not None:
        grown[:, : old.shape[1]] = ops.cast(old, dtype)
    return grown


@dataclasses.dataclass
class Step:
    """One call's tokens on their way into a cache. The model hands it to its layers as their `cache`."""

    cache: KVCache
    keys: Iterator[Hashable]  # of each attention in turn, in `cache.layers`
    positions: Tensor
    segments: Tensor
    length: Tensor
    places: Tensor

    def attend(self, q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
        """Stores k and v, and attends over all that this layer has stored."""
        key, layers = next(self.keys), self.cache.layers
        if key not in layers and self.cache.length:
            raise ValueError(OTHER_LAYERS)
        keys, values = layers.setdefault(key, _LayerCache()).fit(self.cache.slots, k)
        return cached_attention(q, keys, values, self.segments, self.length, self.places, k, v, **options)


def _step_of(cache: Any, layer: nn.Cell, hidden: Tensor, positions: Any, segments: Any) -> Step:
    if isinstance(cache, Step):
        if segments is not None:
            raise ValueError("LlamaAttention: with a model's cache, the documents are the model's to give")
        return cache
    require_cache("LlamaAttention", cache)
    shape = hidden.shape[:2]
    own = cache.layers.get(layer, _LayerCache())
    if cache.filled_by is not None or cache.length not in (own.length, own.length + shape[1]):
        raise ValueError(f"{OTHER_LAYERS}. Each block needs to be called once for each step")
    if cache.length == own.length:  # this is the first layer to get these tokens
        given = None if positions is None else positions.asnumpy()
        new = cache.next_tokens(np.zeros(shape, np.int32), given, np.ones(shape, bool))
        if segments is not None:
            new[SEGMENTS] = segments.asnumpy()
        cache.tokens = cache.followed_by(new)
    own.length, cache.layers[layer] = cache.length, own
    return Step(cache, iter([layer]), *map(Tensor, cache.step_arrays(cache.tokens, shape[1])[1:]))


def require_cache(caller: str, cache: Any) -> None:
    if not isinstance(cache, KVCache):
        raise TypeError(f"{caller}: cache has type {type(cache).__name__}, but needs to be a KVCache")


def refuse_in_graph(*_: Any) -> None:
    raise TypeError("a KVCache cannot be used inside a compiled function or cell: call the model directly")


# step_of(cache, attention, hidden, positions, segments): the model's Step, or one for a block on its own.
step_of = AtCompileTime("step_of", _step_of, refuse_in_graph)


class TakesCache(Layer):
    """A cache is a Python object that grows, so a call with one is not compiled, in graph mode either."""

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, KVCache) for x in (*args, *kwargs.values())):
            return cells.eagerly(self, *args, **kwargs)
        return self._run_graph(*args, **kwargs)

    def _run_graph(self, *args: Any, **kwargs: Any) -> Any:
        return super().compile_and_run(*args, **kwargs)
