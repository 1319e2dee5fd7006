"""The causal language model."""

from typing import Any

import mindspore as ms
from mindspore import Parameter, Tensor, nn, ops
from mindspore.common.initializer import Normal, initializer

from ..layers.base import Layer, OwnPrecision
from ..layers.rms_norm import RMSNorm
from ..layers.rope import RotaryEmbedding
from ..ops.staging import Staged, widen
from . import decoding
from .block import LlamaBlock
from .config import LlamaConfig
from .linear import linear
from .pretrained import Pretrained

IGNORED_LABEL = -100


class LlamaForCausalLM(Pretrained, Layer):
    """`model(input_ids)` gives logits, [B, S, vocab]. `model(input_ids, labels)` gives the loss.

    As in transformers, labels are aligned with input_ids, and -100 does not count; nor does any other
    negative label. Parameters carry the names that they have in Hugging Face checkpoints.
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
        self.model = _Trunk(config, fuse_projections, dtype, backend)
        if not self.tied:
            self.lm_head = linear(config, config.hidden_size, config.vocab_size, False, dtype)
        self.next_token_loss = _NextTokenLoss()

    def construct(
        self, input_ids: Tensor, labels: Tensor | None = None, positions: Tensor | None = None
    ) -> Tensor:
        _check_ids("input_ids", input_ids, input_ids)
        logits = self._logits(self.model(input_ids, positions))
        if labels is None:
            return logits
        _check_ids("labels", labels, input_ids)
        return self.next_token_loss(logits, labels)

    def _logits(self, hidden: Tensor) -> Tensor:
        return ops.dense(hidden, self.model.embed_tokens.weight) if self.tied else self.lm_head(hidden)

    def generate(
        self,
        input_ids: Any,
        max_new_tokens: int = 20,
        *,
        attention_mask: Any = None,
        eos_token_id: int | list[int] | None = None,
    ) -> Tensor:
        """Greedy decoding. Returns the prompt and the new ids, [B, S + max_new_tokens].

        `attention_mask` is 0 where a shorter prompt is padded. A row that produces `eos_token_id` repeats it.
        """
        return decoding.generate(self, input_ids, max_new_tokens, attention_mask, eos_token_id)


class _Embedding(nn.Cell):
    def __init__(self, config: LlamaConfig, dtype: Any) -> None:
        super().__init__()
        shape = [config.vocab_size, config.hidden_size]
        self.weight = Parameter(initializer(Normal(config.initializer_range), shape, dtype), name="weight")

    def construct(self, ids: Tensor) -> Tensor:
        return ops.gather(self.weight, ids, 0)


class _Trunk(nn.Cell):
    """From token ids to the last hidden state."""

    def __init__(
        self, config: LlamaConfig, fuse_projections: bool | None, dtype: Any, backend: str | None
    ) -> None:
        super().__init__()
        rotary = RotaryEmbedding.from_config(config, backend=backend)
        self.embed_tokens = _Embedding(config, dtype)
        self.layers = nn.CellList(
            [
                LlamaBlock(
                    config, rotary=rotary, fuse_projections=fuse_projections, dtype=dtype, backend=backend
                )
                for _ in range(config.num_hidden_layers)
            ]
        )
        self.norm = RMSNorm(config.hidden_size, config.rms_norm_eps, backend, dtype=dtype)

    def construct(self, ids: Tensor, positions: Tensor | None) -> Tensor:
        hidden = self.embed_tokens(ids)
        for layer in self.layers:
            hidden = layer(hidden, positions)
        return self.norm(hidden)


class _NextTokenLoss(OwnPrecision):
    """Mean cross entropy in float32. It shifts the labels, which is far cheaper than shifting the logits."""

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        labels = ops.cast(labels, ms.int32)
        targets = ops.concat((labels, ops.ones_like(labels[:, :1]) * IGNORED_LABEL), 1)[:, 1:].reshape(-1, 1)
        counted = ops.cast(targets >= 0, ms.int32)  # a negative index would pick some token
        # Not log_softmax: on a CPU, its sum over a real vocabulary puts errors of 1e-3 into the gradients.
        logits = widen(logits).reshape(-1, logits.shape[-1])
        logits = logits - ops.amax(ops.stop_gradient(logits), 1, True)
        losses = ops.log(ops.exp(logits).sum(1, keepdims=True)) - ops.gather_elements(
            logits, 1, targets * counted
        )
        return (losses * widen(counted)).sum() / ops.maximum(widen(counted).sum(), 1.0)


def _require_ids(name: str, shape: Any, dtype: Any, like: Any) -> bool:
    if shape is None or str(dtype) not in ("Int32", "Int64", "Tensor[Int32]", "Tensor[Int64]"):
        raise TypeError(
            f"LlamaForCausalLM: {name} has type {dtype}, but needs to be an int32 or int64 Tensor"
        )
    known = min([0, *shape, *like]) == 0
    if (len(shape) != 2 and -2 not in shape) or 0 in shape or (known and list(shape) != list(like)):
        needs = "[B, S], not empty" if name == "input_ids" else f"{list(like)}, like input_ids"
        raise ValueError(f"LlamaForCausalLM: {name} has shape {list(shape)}, but needs {needs}")
    return True


_check_ids = Staged(
    "check_token_ids",
    lambda name, x, like: (
        _require_ids(name, x.shape, x.dtype, like.shape)
        if isinstance(x, Tensor)
        else _require_ids(name, None, type(x).__name__, None)
    ),
    lambda name, x, like: _require_ids(name["value"], x["shape"], x["dtype"], like["shape"]),
)
