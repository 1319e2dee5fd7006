"""The loop of `generate` and `stream`. It runs on the host; direct.py or step.py runs the model."""

import numbers
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from mindspore import Tensor

from .. import _mindspore
from ..layers.settings import Settings
from .direct import DirectCache, is_as_built
from .embedding import require_known_ids
from .sampling import Sampler
from .step import Cache


class Decoding:
    """A request, checked when it is made. Iterating gives each step's ids, [B], until every row has ended."""

    def __init__(
        self,
        caller: str,
        model: Any,
        input_ids: Any,
        max_new_tokens: int,
        attention_mask: Any,
        eos_token_id: Any,
        sampler: Sampler,
    ) -> None:
        self.caller, self.model = caller, model
        self.prompt, self.real = _checked_prompt(caller, input_ids, attention_mask, model.config.vocab_size)
        self.count = Settings({"max_new_tokens": max_new_tokens}, caller).count("max_new_tokens", least=0)
        self.stops, self.choose = _stop_tokens(caller, model, eos_token_id), sampler
        rotary = next(cell for _, cell in model.cells_and_names() if hasattr(cell, "max_positions"))
        longest = self.real.sum(1).max()
        if rotary._trained is None and longest + self.count - 1 > rotary.max_positions:
            raise ValueError(
                f"{caller}: {longest} tokens and {self.count} new ones "
                f"do not fit the model's {rotary.max_positions} positions"
            )
        if _mindspore.hooks(model):
            message = "calls the model's parts, so hooks on the model itself do not run: put them on lm_head"
            warnings.warn(f"{caller} {message} or model.model", stacklevel=3)
        # Past this many tokens longrope turns every earlier one differently too, so the cache is made anew.
        self.switch = None if rotary._growth else rotary._trained

    def __iter__(self) -> Iterator[np.ndarray]:
        start = int(self.real.sum(1).max())
        # Padding goes to the left, so that all rows end together.
        order = np.argsort(self.real, axis=1, kind="stable")[:, -start:]
        room = ((0, 0), (0, self.count))
        ids = np.pad(np.take_along_axis(self.prompt * self.real, order, 1), room)
        real = np.pad(np.take_along_axis(self.real, order, 1), room, constant_values=True)
        positions, ended = np.maximum(real.cumsum(1) - 1, 0), np.zeros(len(ids), bool)

        make_cache = DirectCache if is_as_built(self.model) else Cache
        for end in range(start, start + self.count):
            if end == start or end - 1 == self.switch:
                cache = make_cache(self.model, real)
            logits = cache.extend(ids[:, cache.length : end], positions[:, cache.length : end])
            if not np.isfinite(logits[~ended].max(1)).all():
                raise FloatingPointError(f"{self.caller}: the logits are not finite after {end} tokens")
            ids[:, end] = np.where(ended, ids[:, end - 1], self.choose(logits))
            yield ids[:, end].copy()
            ended = np.isin(ids[:, end], self.stops)
            if ended.all():
                return

    def whole(self) -> Tensor:
        """The prompt and `max_new_tokens` ids. Rows repeat the token that ended them."""
        ids = np.column_stack((self.prompt, *self))
        return Tensor(np.pad(ids, ((0, 0), (0, self.prompt.shape[1] + self.count - ids.shape[1])), "edge"))


def _stop_tokens(caller: str, model: Any, given: Any) -> list[int]:
    if isinstance(given, str) and given == "auto":
        return list(model.stop_tokens)
    if isinstance(given, Tensor | np.ndarray):
        given = _as_array(given).ravel().tolist()
    stops = [] if given is None else list(given) if isinstance(given, list | tuple | set) else [given]
    if not all(isinstance(stop, numbers.Integral) for stop in stops):
        raise TypeError(f"{caller}: eos_token_id is {given!r:.80}, but needs an id, a list, 'auto' or None")
    return stops


def _checked_prompt(
    caller: str, input_ids: Any, attention_mask: Any, vocab_size: int
) -> tuple[np.ndarray, np.ndarray]:
    prompt = _as_array(input_ids).copy()
    if prompt.ndim != 2 or prompt.size == 0:
        raise ValueError(f"{caller}: input_ids has shape {list(prompt.shape)}, but needs [B, S], not empty")
    if prompt.dtype not in (np.int32, np.int64):
        raise TypeError(f"{caller}: input_ids has dtype {prompt.dtype}, but needs int32 or int64")
    real = np.ones(prompt.shape, bool) if attention_mask is None else _as_array(attention_mask) != 0
    if real.shape != prompt.shape or not real.any(1).all():
        raise ValueError(
            f"{caller}: attention_mask needs shape {list(prompt.shape)}, and a token in every row"
        )
    require_known_ids(caller, prompt[real], vocab_size)
    return prompt, real


def _as_array(values: Any) -> np.ndarray:
    return values.asnumpy() if isinstance(values, Tensor) else np.asarray(values)
