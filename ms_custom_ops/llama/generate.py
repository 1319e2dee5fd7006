"""Generating: the checks of a request, and its loop, which runs on the host."""

import inspect
from collections.abc import Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from .. import _mindspore
from .._mindspore import AtCompileTime
from .arguments import require_known_ids
from .cache import IDS, POSITIONS, KVCache, TakesCache, glance, refuse_in_graph, smallest_weights
from .decoder import Decoder, passed_over
from .sampling import Sampler


class Generating(TakesCache):
    """`generate`, `stream`, and calls with a cache, for a language model."""

    def generate(
        self,
        input_ids: Any,
        max_new_tokens: int | None = None,
        *,
        attention_mask: Any = None,
        cache: KVCache | None = None,
        eos_token_id: int | list[int] | str | None = "auto",
        do_sample: bool | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        **settings: Any,
    ) -> Tensor:
        """The prompt and the new ids, [B, S + max_new_tokens]. `attention_mask` is 0 where a prompt is padded.

        An option that is left out has the checkpoint's value. `settings` are further keys of generation_config.json.
        Of the prompt, only what a `cache` does not hold yet is read.
        """
        settings.update(eos_token_id=eos_token_id, do_sample=do_sample, temperature=temperature, seed=seed)
        settings.update(top_k=top_k, top_p=top_p, repetition_penalty=repetition_penalty)
        return _Request("generate", self, input_ids, max_new_tokens, attention_mask, cache, settings).whole()

    def stream(
        self,
        input_ids: Any,
        max_new_tokens: int | None = None,
        *,
        attention_mask: Any = None,
        cache: KVCache | None = None,
        eos_token_id: int | list[int] | str | None = "auto",
        do_sample: bool | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        **settings: Any,
    ) -> Iterator[Tensor]:
        """`generate`'s new ids, [B] at each step, up to the stop token of the last row to end."""
        settings.update(eos_token_id=eos_token_id, do_sample=do_sample, temperature=temperature, seed=seed)
        settings.update(top_k=top_k, top_p=top_p, repetition_penalty=repetition_penalty)
        return map(
            Tensor, _Request("stream", self, input_ids, max_new_tokens, attention_mask, cache, settings)
        )

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        """Graph mode's way into the model, and the last moment at which a bad id can be an error."""
        table = getattr(self.model.embed_tokens, "weight", None)
        if args and table is not None and getattr(args[0], "dtype", None) in (ms.int32, ms.int64):
            require_known_ids("LlamaForCausalLM", args[0].asnumpy(), table.shape[0])
        return super().compile_and_run(*args, **kwargs)


def _append(model: Any, input_ids: Tensor, labels: Any, positions: Any, mask: Any, cache: KVCache) -> Tensor:
    caller = "LlamaForCausalLM"
    if not isinstance(cache, KVCache):
        raise TypeError(f"{caller}: cache has type {type(cache).__name__}, but needs to be a KVCache")
    if cache.is_reading:  # a Decoder has called the model
        return model._read(input_ids, positions, cache)
    if labels is not None:
        raise ValueError(f"{caller}: a cache is for inference, so it takes no labels")
    if cache.length and cache.fingerprint is None:
        raise ValueError(f"{caller}: blocks filled this cache, so its ids are unknown. Use a new one")
    ids, real = _checked_prompt(caller, input_ids, mask, model.config.vocab_size)
    new = cache.following(ids.shape, None if positions is None else positions.asnumpy(), real)
    new[IDS] = ids * real
    tokens = np.concatenate((cache.tokens, new), 2) if cache.length else new
    decoder = Decoder(model, cache, model._read)
    decoder.require_room(caller, new[POSITIONS].max() + 1, f"{tokens.shape[2]} tokens")
    logits = Tensor(decoder.logits(tokens, ids.shape[1]))
    return _WithoutGradient()(logits, *model.trainable_params()) if _mindspore.records_gradients() else logits


class _WithoutGradient(nn.Cell):
    """Makes a gradient through the cache an error rather than zeros."""

    def construct(self, logits: Tensor, *_weights: Tensor) -> Tensor:
        return logits.copy()

    def bprop(self, *_: Any) -> None:
        raise ValueError("LlamaForCausalLM: a cache is for inference, so its logits have no gradient")


append_to_cache = AtCompileTime("append_to_cache", _append, refuse_in_graph)


class _Request:
    """Checked when it is made. Iterating gives each step's ids, [B], until every row has ended."""

    def __init__(
        self, caller: str, model: Any, ids: Any, count: Any, mask: Any, cache: Any, settings: dict[str, Any]
    ) -> None:
        self.caller, self.model = caller, model
        self.prompt, self.real = _checked_prompt(caller, ids, mask, model.config.vocab_size)
        if not self.real.any(1).all():
            raise ValueError(f"{caller}: attention_mask needs a token in every row")
        try:
            inspect.signature(model.construct).bind(None, positions=None, cache=None)
        except TypeError:
            raise TypeError(f"{passed_over(model)}: it needs to take `positions` and `cache`") from None
        given = {"max_new_tokens": count, **settings}
        self.sampler = Sampler(caller, model, given, self.prompt.shape[1])
        self.decoder = Decoder(model, cache, model)
        self.count, longest = self.sampler.count, self.real.sum(1).max()
        if count is None and settings.get("max_length") is None:  # the checkpoint's limit may be too generous
            self.count = min(self.count, max(self.decoder.rotary.max_positions - longest + 1, 1))
        self.decoder.require_room(
            caller, longest + self.count - 1, f"{longest} tokens and {self.count} new ones"
        )

    def __iter__(self) -> Iterator[np.ndarray]:
        ids, real = _ending_together(self.prompt * self.real, self.real)
        start, room = ids.shape[1], ((0, 0), (0, self.count))
        real = np.pad(real, room, constant_values=True)
        tokens = KVCache().following(real.shape, None, real)
        tokens[IDS, :, :start] = ids
        ids, ended = tokens[IDS], np.zeros(len(ids), bool)
        watched = smallest_weights(self.model)
        seen = glance(watched)
        for end in range(start, start + self.count):
            if self.caller == "stream" and seen != (seen := glance(watched)):  # trained between two steps
                self.decoder = Decoder(self.model, self.decoder.cache, self.model)
            logits = self.decoder.logits(tokens[:, :, :end]).asnumpy()[:, -1].astype(np.float32)
            if not np.isfinite(logits[~ended].max(1)).all():
                raise FloatingPointError(f"{self.caller}: the logits are not finite after {end} tokens")
            texts = [row[kept] for row, kept in zip(ids[:, :end], real[:, :end], strict=True)]
            chosen = self.sampler(logits, texts, end - start)
            ids[:, end] = np.where(ended, self.sampler.after_stop(ids[:, end - 1]), chosen)
            yield ids[:, end].astype(self.prompt.dtype)
            ended |= np.isin(ids[:, end], self.sampler.stops)
            if ended.all():
                return

    def whole(self) -> Tensor:
        """The prompt and `max_new_tokens` ids, also where all rows have ended sooner."""
        ids = np.column_stack((self.prompt, *self))
        missing = self.prompt.shape[1] + self.count - ids.shape[1]
        return Tensor(np.hstack((ids, np.repeat(self.sampler.after_stop(ids[:, -1:]), missing, 1))))


def _ending_together(ids: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Padding on the right goes to the left. Padding between tokens stays, since a window counts it."""
    columns = (np.arange(ids.shape[1]) - real[:, ::-1].argmax(1)[:, None]) % ids.shape[1]
    ids, real = np.take_along_axis(ids, columns, 1), np.take_along_axis(real, columns, 1)
    first = real.any(0).argmax()
    return ids[:, first:], real[:, first:]


def _checked_prompt(caller: str, input_ids: Any, mask: Any, vocab_size: int) -> tuple[np.ndarray, np.ndarray]:
    """The ids, and which of them are no padding."""
    prompt = _as_array(input_ids)
    if prompt.ndim != 2 or prompt.size == 0:
        raise ValueError(f"{caller}: input_ids has shape {list(prompt.shape)}, but needs [B, S], not empty")
    if prompt.dtype not in (np.int32, np.int64):
        raise TypeError(f"{caller}: input_ids has dtype {prompt.dtype}, but needs int32 or int64")
    mask = np.ones(prompt.shape, bool) if mask is None else _as_array(mask)
    if mask.shape != prompt.shape:
        raise ValueError(f"{caller}: attention_mask needs shape {list(prompt.shape)}")
    if len(np.unique(mask[mask != 0])) > 1:
        raise ValueError(
            f"{caller}: attention_mask numbers several documents, but here it needs only 0 and 1"
        )
    require_known_ids(caller, prompt[mask != 0], vocab_size)
    return prompt, mask != 0


def _as_array(values: Any) -> np.ndarray:
    return np.array(values.asnumpy() if isinstance(values, Tensor) else values)
