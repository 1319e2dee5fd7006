"""Runs a model's own cells over new tokens, into a KVCache."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from mindspore import Tensor

from .. import _mindspore
from ..layers.base import is_as_built
from ..ops.matmul import matmul
from ..runtime.direct import Direct, Replay
from .cache import POSITIONS, KVCache, eagerly


class Decoder:
    """On the cpu backend, the launches of a one-token step are recorded, and replayed for later tokens.

    `forward` is the model, or its `_read` where the model is being called already.
    A caller's cache is emptied unless the model that filled it computes what this one does.
    """

    def __init__(self, model: Any, cache: KVCache | None, forward: Callable[..., Tensor]) -> None:
        if not (cache is None or isinstance(cache, KVCache)):
            raise TypeError(f"cache has type {type(cache).__name__}, but needs to be a KVCache")
        self.forward = forward
        self.model, self.cells = model, [cell for _, cell in model.cells_and_names()]
        self.rotary = next(cell for cell in self.cells if hasattr(cell, "max_positions"))
        self.replay: Replay | None = None
        self.has_run = False
        self.cache = KVCache() if cache is None else cache
        self.fingerprint = None if cache is None else self._fingerprint()

    def require_room(self, caller: str, positions: int, request: str) -> None:
        if self.rotary._trained is None and positions > self.rotary.max_positions:
            raise ValueError(
                f"{caller}: {request} do not fit the model's {self.rotary.max_positions} positions"
            )

    def logits(self, tokens: np.ndarray, wanted: int = 1) -> Tensor:
        """Those of the last `wanted` of all these tokens. It reads only what the cache does not hold yet."""
        cache = self.cache
        fits = cache.fingerprint == self.fingerprint and cache.tokens.shape[1] == tokens.shape[1]
        if not (fits and self._turns_alike(tokens)):
            cache.clear()
        if not cache.length or cache.fingerprint is not self.fingerprint:  # its buffers may be new
            cache.fingerprint, self.replay = self.fingerprint, None
        if common := min(cache.length, tokens.shape[2] - wanted):
            differs = (cache.tokens[:, :, :common] != tokens[:, :, :common]).any((0, 1))
            common = int(differs.argmax()) if differs.any() else common
        cache.length, self.has_run = common, True
        return self._read(self.forward, cache, tokens[:, :, common:], wanted)

    def _turns_alike(self, tokens: np.ndarray) -> bool:
        """Past the trained length, longrope and dynamic RoPE turn the earlier keys differently too."""
        if (trained := self.rotary._trained) is None:
            return True
        held, new = (x[POSITIONS].max(initial=0) >= trained for x in (self.cache.tokens, tokens))
        if self.rotary._growth:  # as in transformers, keys keep their rotation for the rest of a request
            return self.has_run or not (held or new)
        return held == new

    def _read(
        self, forward: Callable[..., Tensor], cache: KVCache, tokens: np.ndarray, wanted: int
    ) -> Tensor:
        with cache.reading(tokens, wanted) as inputs:
            if self.replay is not None and self.replay.takes(inputs):
                return self.replay(inputs)
            recording = tokens.shape[2] == 1 and all(map(is_as_built, self.cells))
            with eagerly(), _mindspore.no_gradients(), Direct(recording) as direct:
                logits = forward(inputs[0], positions=inputs[1], cache=cache)
            if cache.is_unused:
                raise TypeError(f"{passed_over(self.model)}: it needs to hand `cache` on")
            self.replay = direct.replay(inputs, logits, self.cells)
            return logits

    def _fingerprint(self) -> bytes:
        """Of the logits of two tokens, which pass every weight, adapter and hook; and of the embedding."""
        tokens = np.zeros((3, 1, 2), np.int32)
        tokens[:2] = [0, 1]
        results = [self._read(self.model._read, KVCache(), tokens % self.model.config.vocab_size, 1)]
        with _mindspore.no_gradients(), Direct():
            for table in self.model.model.embed_tokens.get_parameters():
                ramp = Tensor(np.linspace(1, 2, table.shape[-1])[None], table.dtype)
                row_sums = table if table.ndim != 2 else matmul(ramp, table, b_transposed=True)
                results.append(row_sums)
        return hashlib.sha256(b"".join(x.asnumpy().tobytes() for x in results)).digest()


def passed_over(model: Any) -> str:
    return f"{type(model).__name__}.construct cannot be used for decoding"
