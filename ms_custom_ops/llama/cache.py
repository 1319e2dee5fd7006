"""The key-value cache."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from .._mindspore import AtCompileTime
from ..layers.base import Layer
from ..ops.attention.function import cached_attention
from ..runtime.direct import as_tensor

IDS, POSITIONS, SEGMENTS = range(3)  # the first axis of `tokens`, [3, B, length]
SPARE_SLOTS = 256


@dataclasses.dataclass
class _Entry:
    """One layer's keys and values, each [B, slots, key-value heads, D]."""

    glance: bytes | None
    buffers: tuple[Tensor, ...] = ()


class KVCache:
    """The keys and values of the tokens that a model has read. `length` counts those tokens.

    Pass it as `cache` to a model, to `generate` or to `stream`; or to blocks, in a decoding loop of your own.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Forget every token, and free the memory."""
        self.length = 0
        self.fingerprint: bytes | None = None  # of the model that filled it; None if blocks did
        self._tokens = np.zeros((3, 0, 0), np.int32)
        self._entries: dict[tuple[nn.Cell, int], _Entry] = {}
        self._visited: list[nn.Cell] = []  # the layers that have taken the latest tokens
        self._wanted: int | None = None  # set while a whole model reads

    @property
    def tokens(self) -> np.ndarray:
        return self._tokens[:, :, : self.length]

    def following(self, shape: tuple[int, ...], positions: Any, real: np.ndarray) -> np.ndarray:
        """The `tokens` of a further [B, S], but for their ids. Positions go on from the last, unless given."""
        if self.length and shape[0] != self._tokens.shape[1]:
            raise ValueError(f"KVCache: it holds {self._tokens.shape[1]} rows, but the batch has {shape[0]}")
        tokens = np.zeros((3, *shape), np.int32)
        for row, kept in enumerate(real):
            held = self.tokens[:, row, self.tokens[SEGMENTS, row] >= 0] if self.length else tokens[:, row, :0]
            _, last, document = held[:, -1] if held.size else (0, -1, 0)
            new = last + kept.cumsum() if positions is None else np.broadcast_to(positions, shape)[row]
            tokens[POSITIONS, row, kept], tokens[SEGMENTS, row] = new[kept], -1
            tokens[SEGMENTS, row, kept] = document + (np.diff(new[kept], prepend=last) <= 0).cumsum()
        return tokens

    @contextlib.contextmanager
    def reading(self, tokens: np.ndarray, wanted: int) -> Iterator[list[Tensor]]:
        """Around a model's call, of which the last `wanted` logits are needed. Gives `_add`'s tensors."""
        start, self._wanted = self.length, wanted
        try:
            yield self._add(tokens)
        except BaseException:
            self.length = start
            raise
        finally:
            self._wanted = None

    def _add(self, tokens: np.ndarray) -> list[Tensor]:
        """Gives all that differs from one step to the next: the ids, the positions, and where they go."""
        (_, batch, count), start, slots = tokens.shape, self.length, self._tokens.shape[2]
        if start + count > slots:
            held, self._tokens = (
                self.tokens,
                np.zeros((3, batch, start + count + max(slots, SPARE_SLOTS)), "i4"),
            )
            self._tokens[:, : held.shape[1], :start] = held
        self.length, self._visited = start + count, []
        self._tokens[:, :, start : self.length] = tokens
        places = np.moveaxis(np.mgrid[:batch, start : self.length], 0, -1)
        step = tokens[IDS], tokens[POSITIONS], self._tokens[SEGMENTS], [self.length], places
        self._step = [as_tensor(np.array(x, np.int32, order="C")) for x in step]
        return self._step

    @property
    def is_reading(self) -> bool:
        return self._wanted is not None

    @property
    def is_unused(self) -> bool:
        """Whether no layer has taken the latest tokens."""
        return not self._visited

    def enter(self, layer: nn.Cell, hidden: Tensor, positions: Tensor | None, segments: Any) -> Tensor:
        """An attention layer begins. Gives the tokens' positions."""
        alone = not self.is_reading
        if alone and (layer in self._visited or not self._visited):
            self._begin_alone(hidden.shape[:2], positions, segments)
        key = layer, self._visited.count(layer)  # a model may repeat a layer
        self._visited.append(layer)
        seen = glance(smallest_weights(layer)) if alone else None
        if self.length == self._step[IDS].shape[1]:
            self._entries.setdefault(key, _Entry(seen)).glance = seen
        if key not in self._entries or self._entries[key].glance != seen:
            raise ValueError("KVCache: other layers or other weights filled it. Use a new one, or clear() it")
        self._entry = self._entries[key]
        return self._step[POSITIONS] if positions is None else positions

    def _begin_alone(self, shape: tuple[int, ...], positions: Tensor | None, segments: Tensor | None) -> None:
        if self.length and len(self._visited) < len(self._entries):
            raise ValueError("KVCache: some of its layers did not get the last tokens. Use a new one")
        given = None if positions is None else positions.asnumpy()
        tokens = self.following(shape, given, np.ones(shape, bool))
        if segments is not None:
            tokens[SEGMENTS] = segments.asnumpy()
        self._add(tokens)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
        """Stores k and v for the layer that entered last, and attends over all that it has stored."""
        entry, shape = self._entry, (*self._tokens.shape[1:], *k.shape[2:])
        if not entry.buffers or entry.buffers[0].shape != shape:
            entry.buffers = tuple(_grown(old, shape, k.dtype) for old in entry.buffers or (None, None))
        (keys, values), (_, _, segments, length, places) = entry.buffers, self._step
        return cached_attention(q, keys, values, segments, length, places, k, v, **options)

    def wanted(self, hidden: Tensor) -> Tensor:
        return (
            hidden if self._wanted in (None, hidden.shape[1]) else hidden[:, hidden.shape[1] - self._wanted :]
        )


def _grown(old: Tensor | None, shape: tuple[int, ...], dtype: Any) -> Tensor:
    if ms.get_context("device_target") == "CPU":
        new = np.zeros(shape, str(dtype).lower())  # takes no memory until it is written
        if old is not None:
            new[:, : old.shape[1]] = old.asnumpy()
        return as_tensor(new)
    if old is None:
        return ops.zeros(shape, dtype)
    return ops.concat((old, ops.zeros((shape[0], shape[1] - old.shape[1], *shape[2:]), dtype)), 1)


def smallest_weights(cell: nn.Cell) -> list[Tensor]:
    """A few that are quick to read, and that an optimiser's step or a load changes along with the rest."""
    return sorted(cell.get_parameters(), key=lambda x: (not x.requires_grad, x.size))[:4]


def glance(weights: list[Tensor]) -> bytes:
    return b"".join(x.asnumpy().flat[:256].tobytes() for x in weights)


def refuse_in_graph(*_: Any) -> None:
    raise TypeError("a KVCache cannot be used inside a compiled function or cell: call the model directly")


enter_cache = AtCompileTime("enter_cache", KVCache.enter, refuse_in_graph)


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """A cache is a Python object that grows, so cells that use one are never compiled."""
    mode = ms.get_context("mode")
    ms.set_context(mode=ms.PYNATIVE_MODE)
    try:
        yield
    finally:
        ms.set_context(mode=mode)


class TakesCache(Layer):
    """A cell that can be given a KVCache in graph mode too."""

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(x, KVCache) for x in (*args, *kwargs.values())):
            return super().compile_and_run(*args, **kwargs)
        with eagerly():
            return self(*args, **kwargs)
