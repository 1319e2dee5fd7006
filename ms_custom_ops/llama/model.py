"""The causal language model."""

from collections.abc import Iterator
from typing import Any

import mindspore as ms
from mindspore import Tensor

from ..layers.base import Layer
from .arguments import check_arguments
from .config import LlamaConfig
from .decoding import Decoding
from .documents import without_padding
from .embedding import Embedding, require_known_ids
from .head import fuses_loss, has_head, head_is_frozen, tied_logits
from .linear import linear
from .loss import NextTokenLoss
from .sampling import Sampler
from .storage import Pretrained
from .trunk import Trunk


class LlamaForCausalLM(Pretrained, Layer):
    """`model(input_ids)` gives logits, [B, S, vocab]. `model(input_ids, labels)` gives the loss.

    As in transformers, labels are aligned with input_ids, and -100 does not count; nor does any other
    negative label. Parameters carry the names that they have in Hugging Face checkpoints.

    A position that is not greater than the one before it starts a new document, and documents do not see
    each other. `attention_mask` is 0 for padding. `num_items_in_batch` divides the summed loss.
    """

    def __init__(
        self,
        config: LlamaConfig,
        *,
        fuse_projections: bool | None = None,
        dtype: Any = ms.float32,
        backend: str | None = None,
    ) -> None:
        super().__init__(backend)
        if dtype not in (ms.float32, ms.float16, ms.bfloat16):
            raise TypeError(
                f"LlamaForCausalLM: dtype is {dtype!r}, but needs ms.float32, float16 or bfloat16"
            )
        if dtype == ms.bfloat16 and ms.get_context("device_target") == "CPU":
            raise TypeError(
                "LlamaForCausalLM: MindSpore has no bfloat16 matmul on a CPU; use dtype ms.float32"
            )
        self.config, self.tied = config, config.tie_word_embeddings
        self.model = Trunk(config, fuse_projections, dtype, backend)
        if not self.tied:
            self.lm_head = linear(config, config.hidden_size, config.vocab_size, False, dtype, backend)
        self.next_token_loss = NextTokenLoss(backend)

    def construct(
        self,
        input_ids: Tensor,
        labels: Tensor | None = None,
        positions: Tensor | None = None,
        *,
        attention_mask: Tensor | None = None,
        num_items_in_batch: Any = None,
    ) -> Tensor:
        check_arguments(input_ids, labels, positions, attention_mask, num_items_in_batch)
        if attention_mask is None:
            hidden = self.model(input_ids, positions)
        else:
            positions, segments = without_padding(positions, attention_mask)
            hidden = self.model(input_ids, positions, segments)
        if labels is not None and fuses_loss(self):
            weight = self.lm_head.weight if has_head(self) else self.model.embed_tokens.weight
            return self.next_token_loss(hidden, labels, num_items_in_batch, weight, head_is_frozen(self))

        if has_head(self):
            logits = self.lm_head(hidden)
        else:
            logits = tied_logits(hidden, self.model.embed_tokens.weight, self.backend)
        if labels is None:
            return logits
        if num_items_in_batch is None:
            return self.next_token_loss(logits, labels)
        return self.next_token_loss(logits, labels, num_items_in_batch)

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        """Graph mode's way into the model, and the last moment at which a bad id can be an error."""
        embedding = self.model.embed_tokens
        if (
            args
            and isinstance(embedding, Embedding)
            and getattr(args[0], "dtype", None) in (ms.int32, ms.int64)
        ):
            require_known_ids("LlamaForCausalLM", args[0].asnumpy(), embedding.weight.shape[0])
        return super().compile_and_run(*args, **kwargs)

    def generate(
        self,
        input_ids: Any,
        max_new_tokens: int = 20,
        *,
        attention_mask: Any = None,
        eos_token_id: int | list[int] | str | None = None,
        do_sample: bool = False,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Tensor:
        """The prompt and the new ids, [B, S + max_new_tokens]. Greedy, unless `do_sample`.

        `attention_mask` is 0 where a shorter prompt is padded. A row that produces `eos_token_id` repeats it;
        "auto" stands for the checkpoint's stop tokens.
        """
        sampler = Sampler("generate", do_sample, temperature, top_k, top_p, seed)
        return Decoding(
            "generate", self, input_ids, max_new_tokens, attention_mask, eos_token_id, sampler
        ).whole()

    def stream(
        self,
        input_ids: Any,
        max_new_tokens: int,
        *,
        attention_mask: Any = None,
        eos_token_id: int | list[int] | str | None = "auto",
        do_sample: bool = False,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Iterator[Tensor]:
        """`generate`'s new ids, [B] at each step, up to the stop token of the last row to end."""
        sampler = Sampler("stream", do_sample, temperature, top_k, top_p, seed)
        return map(
            Tensor, Decoding("stream", self, input_ids, max_new_tokens, attention_mask, eos_token_id, sampler)
        )
