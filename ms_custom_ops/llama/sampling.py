"""A request's settings, and choosing the next token by them, as transformers does."""

import numbers
import warnings
from typing import Any

import numpy as np
from mindspore import Tensor

from ..layers.settings import Settings

_APPLIED = {
    "max_new_tokens", "max_length", "min_new_tokens", "min_length", "eos_token_id", "pad_token_id", "do_sample",
    "repetition_penalty", "no_repeat_ngram_size", "suppress_tokens", "begin_suppress_tokens", "seed",
}  # fmt: skip
_FOR_SAMPLING = {
    "temperature": 1,
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
}  # each with the value that does nothing
_HARMLESS = {
    "bos_token_id", "decoder_start_token_id", "transformers_version", "use_cache", "cache_implementation",
    "max_cache_len", "prefill_chunk_size", "compile_config", "disable_compile", "low_memory", "renormalize_logits",
    "length_penalty", "early_stopping", "num_assistant_tokens", "num_assistant_tokens_schedule",
    "assistant_confidence_threshold", "assistant_lookbehind", "target_lookbehind", "max_matching_ngram_size",
}  # fmt: skip
# We lack every other setting. Most do nothing when they are null, false, 0 or empty; these, when they are 1.
_OFF_AT_ONE = {
    "num_beams", "num_beam_groups", "num_return_sequences", "typical_p", "guidance_scale",
    "encoder_repetition_penalty",
}  # fmt: skip


class Sampler:
    """The penalties and bans; then the likeliest token, or a draw after temperature, top-k, top-p and min-p."""

    def __init__(self, caller: str, model: Any, arguments: dict[str, Any], prompt_length: int) -> None:
        self.stops = _stop_tokens(caller, model, arguments.pop("eos_token_id"))
        arguments = {key: value for key, value in arguments.items() if value is not None}
        values = {**model.generation_config, **arguments}
        if "max_length" in arguments and "max_new_tokens" not in arguments:
            values.pop("max_new_tokens", None)
        _refuse_the_rest(caller, values, arguments)
        given, vocabulary = Settings(values, caller), model.config.vocab_size

        self.count = given.count("max_new_tokens", 20, least=0)
        if "max_length" in given and "max_new_tokens" not in given:
            self.count = given.count("max_length", least=prompt_length + 1) - prompt_length
        least = max(given.count("min_length", 0, least=0) - prompt_length, 0)
        self.least = given.count("min_new_tokens", least, least=0)
        self.pad = next(iter(_ids(given, "pad_token_id", vocabulary)), None)
        self.penalty = given.number("repetition_penalty", 1)
        self.ngram = given.count("no_repeat_ngram_size", 0, least=0)
        self.banned = _ids(given, "suppress_tokens", vocabulary)
        self.banned_first = _ids(given, "begin_suppress_tokens", vocabulary)

        self.greedy = not given.flag("do_sample", False)
        if self.greedy:
            if any(arguments.get(key, off) != off for key, off in _FOR_SAMPLING.items()):
                warnings.warn(
                    f"{caller}: temperature, top_k, top_p and min_p need do_sample=True", stacklevel=4
                )
            given = Settings(
                arguments, caller
            )  # checkpoints that do not sample often have a temperature of 0
        self.temperature, self.top_k = given.number("temperature", 1), given.count("top_k", 50, least=0)
        self.top_p, self.min_p = (
            given.number("top_p", 1, or_zero=True),
            given.number("min_p", 0, or_zero=True),
        )
        if max(self.top_p, self.min_p) > 1:
            raise given.error("top_p" if self.top_p > 1 else "min_p", "to be from 0 to 1")
        if (seed := values.get("seed")) is not None and not (
            isinstance(seed, numbers.Integral) and int(seed) >= 0
        ):
            raise given.error("seed", "to be an integer, 0 or more")
        if not self.greedy:  # NumPy's global generator is the one that mindspore.set_seed sets
            self.random = np.random.default_rng(
                np.random.randint(2**31, size=4) if seed is None else int(seed)
            )

    def __call__(self, logits: np.ndarray, texts: list[np.ndarray], made: int) -> np.ndarray:
        """A token for each row of [B, vocab], which it changes. `texts` have the rows' ids, `made` of them new."""
        for row, text in zip(logits, texts, strict=True):
            if self.penalty != 1:
                row[text] = np.where(row[text] < 0, row[text] * self.penalty, row[text] / self.penalty)
            if 0 < self.ngram <= len(text):
                earlier = np.lib.stride_tricks.sliding_window_view(text, self.ngram)
                row[earlier[(earlier[:, :-1] == text[len(text) - self.ngram + 1 :]).all(1), -1]] = -np.inf
        too_soon = [stop for stop in self.stops if 0 <= stop < logits.shape[1] and made < self.least]
        logits[:, [*self.banned, *too_soon, *([] if made else self.banned_first)]] = -np.inf
        if self.greedy:
            return logits.argmax(1)
        sums = self._weights(logits).cumsum(1)
        return (sums > self.random.random((len(sums), 1)) * sums[:, -1:]).argmax(1)

    def _weights(self, logits: np.ndarray) -> np.ndarray:
        """In proportion to each token's chance. Tokens that tie at a cut are all kept."""
        weights = np.exp((logits.astype(np.float64) - logits.max(1, keepdims=True)) / self.temperature)
        if 0 < self.top_k < logits.shape[1]:
            weights *= logits >= np.partition(logits, -self.top_k, 1)[:, -self.top_k, None]
        if self.top_p < 1:
            for row in weights:
                falling = np.sort(row[row > 0])[::-1]
                sums = falling.cumsum()
                row *= row >= falling[np.searchsorted(sums, self.top_p * sums[-1])]
        return weights * (weights >= self.min_p)

    def after_stop(self, last: np.ndarray) -> np.ndarray:
        """What rows that have ended hold next: the padding token, or else their last one."""
        return last if self.pad is None else np.full_like(last, self.pad)


def _refuse_the_rest(caller: str, values: dict[str, Any], arguments: dict[str, Any]) -> None:
    for key in values.keys() - _APPLIED - _FOR_SAMPLING.keys() - _HARMLESS:
        if key.startswith("_") or values[key] in ((None, 1) if key in _OFF_AT_ONE else (None, 0, [], {})):
            continue
        remedy = "" if key in arguments else f". To do without it: del model.generation_config[{key!r}]"
        raise ValueError(f"{caller}: {key} is {values[key]!r:.80}, a setting that this model lacks{remedy}")


def _ids(given: Settings, key: str, vocabulary: int) -> list[int]:
    """Those in the vocabulary."""
    ids = np.ravel(given.get(key, []))
    if ids.size and ids.dtype.kind not in "iu":
        raise given.error(key, "token ids")
    return [int(each) for each in ids if 0 <= each < vocabulary]


def _stop_tokens(caller: str, model: Any, given: Any) -> list[int]:
    if isinstance(given, str) and given == "auto":
        return list(model.stop_tokens)
    if isinstance(given, Tensor | np.ndarray):
        given = given.flatten().tolist()
    stops = [] if given is None else list(given) if isinstance(given, list | tuple | set) else [given]
    if not all(isinstance(stop, numbers.Integral) for stop in stops):
        raise TypeError(f"{caller}: eos_token_id is {given!r:.80}, but needs an id, a list, 'auto' or None")
    return stops
