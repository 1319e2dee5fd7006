"""Choosing the next token from the logits."""

import numbers
import warnings
from typing import Any

import numpy as np

from ..layers.settings import Settings


class Sampler:
    """Greedy, or else temperature, then top-k, then top-p, as in transformers."""

    def __init__(
        self, caller: str, do_sample: Any, temperature: Any, top_k: Any, top_p: Any, seed: Any
    ) -> None:
        given = Settings(
            {
                "do_sample": do_sample,
                "temperature": temperature,
                "top_k": top_k,
                "top_p": top_p,
                "seed": seed,
            },
            caller,
        )
        self.greedy, self.temperature = not given.flag("do_sample", False), given.number("temperature", 1)
        self.top_k, self.top_p = given.count("top_k", 0, least=0), given.number("top_p", 1, or_zero=True)
        if self.top_p > 1:
            raise given.error("top_p", "to be from 0 to 1")
        if seed is not None and not (isinstance(seed, numbers.Integral) and int(seed) >= 0):
            raise given.error("seed", "to be an integer, 0 or more")
        if not self.greedy:
            # NumPy's global generator is the one that mindspore.set_seed sets.
            self.random = np.random.default_rng(
                np.random.randint(2**31, size=4) if seed is None else int(seed)
            )
        elif (self.temperature, self.top_k, self.top_p) != (1, 0, 1):
            warnings.warn(f"{caller}: temperature, top_k and top_p need do_sample=True", stacklevel=3)

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        """A token for each row of [B, vocab]."""
        if self.greedy:
            return logits.argmax(1)
        sums = self.weights(logits).cumsum(1)
        return (sums > self.random.random((len(sums), 1)) * sums[:, -1:]).argmax(1)

    def weights(self, logits: np.ndarray) -> np.ndarray:
        """In proportion to each token's chance. Tokens that tie at a cut are all kept."""
        weights = np.exp((logits.astype(np.float64) - logits.max(1, keepdims=True)) / self.temperature)
        if 0 < self.top_k < logits.shape[1]:
            weights *= logits >= np.partition(logits, -self.top_k, 1)[:, -self.top_k, None]
        if self.top_p < 1:
            for row in weights:
                falling = np.sort(row[row > 0])[::-1]
                sums = falling.cumsum()
                row *= row >= falling[np.searchsorted(sums, self.top_p * sums[-1])]
        return weights
