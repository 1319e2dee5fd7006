"""Generating: the checks of a request, and its loop, which runs on the host."""

import inspect
from collections.abc import Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor

from .._mindspore import cells
from ..layers.rope import RotaryEmbedding
from .arguments import checked_prompt, require_known_ids
from .cache import IDS, POSITIONS, SEGMENTS, KVCache, TakesCache, require_cache
from .decoding import ScratchCache, keep_prefix, require_room
from .sampling import Sampler


class Generating(TakesCache):
    """`generate` and `stream`, for a language model."""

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

    def _run_graph(self, *args: Any, **kwargs: Any) -> Any:
        """Graph mode's way into the model, and the last moment at which a bad id can be an error."""
        table = getattr(self.model.embed_tokens, "weight", None)
        if args and table is not None and getattr(args[0], "dtype", None) in (ms.int32, ms.int64):
            require_known_ids("LlamaForCausalLM", args[0].asnumpy(), table.shape[0])
        return super()._run_graph(*args, **kwargs)


class _Request:
    """Checked when it is made. Iterating gives each step's ids, [B], until every row has ended."""

    def __init__(
        self, caller: str, model: Any, ids: Any, count: Any, mask: Any, cache: Any, settings: dict[str, Any]
    ) -> None:
        self.caller, self.model = caller, model
        self.prompt, _, self.real = checked_prompt(caller, ids, mask, model.config.vocab_size)
        if not self.real.any(1).all():
            raise ValueError(f"{caller}: attention_mask needs a token in every row")
        if not self._takes(positions=None, cache=None):
            raise self._unusable("take `positions` and `cache`")
        if not (self.real.all() or self._takes(positions=None, cache=None, attention_mask=None)):
            raise self._unusable("take `attention_mask`")
        self.options = {"logits_to_keep": 1} if self._takes(logits_to_keep=1) else {}
        self.cache = ScratchCache() if cache is None else cache
        require_cache(caller, self.cache)
        given = {"max_new_tokens": count, **settings}
        self.sampler = Sampler(caller, model, given, self.prompt.shape[1])
        self.count, longest = self.sampler.count, self.real.sum(1).max()
        rotary = next((x for _, x in model.cells_and_names() if isinstance(x, RotaryEmbedding)), None)
        if rotary is not None and count is None and settings.get("max_length") is None:
            # The checkpoint's limit may be too generous.
            self.count = min(self.count, max(rotary.max_positions - longest + 1, 1))
        require_room(caller, rotary, longest + self.count - 1, f"{longest} tokens and {self.count} new ones")

    def _takes(self, **keywords: Any) -> bool:
        try:
            inspect.signature(self.model.construct).bind_partial(None, **keywords)
        except TypeError:
            return False
        return True

    def _unusable(self, need: str) -> TypeError:
        return TypeError(
            f"{type(self.model).__name__}.construct cannot be used for decoding: it needs to {need}"
        )

    def _next_logits(self, tokens: np.ndarray, left: np.ndarray | None) -> np.ndarray:
        """Calls the model as a user would. `left` is what the last step left in the cache."""
        if self.cache.tokens is not left:  # the request starts, or someone else has used the cache
            keep_prefix(self.model, self.cache, tokens)
        new = tokens[:, :, self.cache.length :]
        options = {"positions": Tensor(new[POSITIONS]), "cache": self.cache, **self.options}
        if (new[SEGMENTS] < 0).any():
            options["attention_mask"] = Tensor((new[SEGMENTS] >= 0).astype(np.int32))
        logits = self.model(Tensor(new[IDS]), **options)
        if self.cache.length != tokens.shape[2]:
            raise self._unusable("hand `cache` on, once and with as many tokens")
        return logits.asnumpy()[:, -1].astype(np.float32)

    def __iter__(self) -> Iterator[np.ndarray]:
        ids, real = _ending_together(self.prompt * self.real, self.real)
        start, room = ids.shape[1], ((0, 0), (0, self.count))
        real = np.pad(real, room, constant_values=True)
        tokens = KVCache().next_tokens(np.pad(ids, room), None, real)
        ids, ended, left = tokens[IDS], np.zeros(len(ids), bool), None
        for end in range(start, start + self.count):
            logits = cells.eagerly(cells.without_gradients, self._next_logits, tokens[:, :, :end], left)
            left = self.cache.tokens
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
