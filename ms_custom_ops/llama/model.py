"""The whole forward pass of a LLaMA: attention, MLP, block, trunk and head."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ..layers.base import Layer
from ..layers.rope import RotaryEmbedding
from ..layers.swiglu import SwiGLU
from ..ops.attention.documents import find_documents
from ..ops.linear_swiglu import linear_swiglu
from ..runtime.staging import narrow
from .arguments import check_arguments, require_float_dtype
from .cache import KVCache, TakesCache, step_of
from .cells import CausalAttention, HeadProduct, ResidualAdd, dense, norm
from .config import LlamaConfig
from .decoding import decode
from .fusions import fuses_gate, fuses_head, fuses_norms, has_head, head_is_frozen
from .generate import Generating
from .parallel import Sharding
from .storage import Pretrained
from .tokens import Documents, Embedding, NextTokenLoss


class LlamaAttention(TakesCache):
    """Causal attention with grouped keys and values, from [B, S, H] to [B, S, H].

    `segments` are those of `mco.attention`, in place of the documents that `positions` imply. With a `cache`,
    these tokens follow the ones that it holds. Without `rotary`, the layer makes its own table.
    """

    def __init__(
        self, config: LlamaConfig, *, layer_index: int = 0, rotary: RotaryEmbedding | None = None,
        dtype: Any = ms.float32, backend: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(backend)
        self.heads, self.kv_heads = config.num_attention_heads, config.num_key_value_heads
        self.head_dim, self.window = config.head_dim, config.windows[layer_index]
        self.scale, self.qk_norm = self.head_dim**-0.5, config.qk_norm
        hidden, wide, slim = config.hidden_size, self.heads * self.head_dim, self.kv_heads * self.head_dim
        self.q_proj = dense(config, hidden, wide, config.qkv_bias, dtype, backend)
        self.k_proj = dense(config, hidden, slim, config.qkv_bias, dtype, backend)
        self.v_proj = dense(config, hidden, slim, config.qkv_bias, dtype, backend)
        self.o_proj = dense(config, wide, hidden, config.o_bias, dtype, backend)
        if self.qk_norm:
            self.q_norm = norm(config, self.head_dim, dtype, backend)
            self.k_norm = norm(config, self.head_dim, dtype, backend)
        self.rotary_emb = rotary or RotaryEmbedding.from_config(config, backend=backend)
        self.attend = CausalAttention(backend)

    def construct(
        self, hidden: Tensor, positions: Tensor | None = None, cache: Any = None, segments: Any = None
    ) -> Tensor:
        batch, length = hidden.shape[0], hidden.shape[1]
        if cache is not None:
            cache = step_of(cache, self, hidden, positions, segments)
            positions = cache.positions if positions is None else positions

        q = self.q_proj(hidden).reshape(batch, length, self.heads, self.head_dim)
        k = self.k_proj(hidden).reshape(batch, length, self.kv_heads, self.head_dim)
        v = self.v_proj(hidden).reshape(batch, length, self.kv_heads, self.head_dim)
        if self.qk_norm:
            q, k = self._normed_and_turned(q, k, positions)
        else:
            q, k = self.rotary_emb(q, k, positions)
        v = narrow(v, q.dtype)

        if cache is None:
            mixed = self.attend(q, k, v, positions, segments, self.scale, self.window)
        else:
            mixed = cache.attend(q, k, v, scale=self.scale, window=self.window, backend=self.backend)
        return self.o_proj(mixed.reshape(batch, length, self.heads * self.head_dim))

    def _normed_and_turned(self, q: Tensor, k: Tensor, positions: Tensor | None) -> tuple[Tensor, Tensor]:
        fused = fuses_norms(self)
        if fused:
            norms = self.q_norm.weight, self.k_norm.weight, self.q_norm.eps, self.q_norm.offset
            return self.rotary_emb(q, k, positions, norms=norms)
        return self.rotary_emb(self.q_norm(q), self.k_norm(k), positions)


class LlamaMLP(Layer):
    """down(silu(gate(x)) * up(x)). With `fuse_projections`, `linear_swiglu` does all but the last step.

    By default it does so only where that is faster: for one token without gradients, on the cpu backend.
    Its backward pass computes both projections again, so in training it trades time for memory.
    """

    def __init__(
        self, config: LlamaConfig, *, fuse_projections: bool | None = None,
        dtype: Any = ms.float32, backend: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(backend)
        self.fuse_projections = fuse_projections
        hidden, wide = config.hidden_size, config.intermediate_size
        self.gate_proj = dense(config, hidden, wide, config.mlp_bias, dtype, backend)
        self.up_proj = dense(config, hidden, wide, config.mlp_bias, dtype, backend)
        self.down_proj = dense(config, wide, hidden, config.mlp_bias, dtype, backend)
        self.swiglu = SwiGLU(backend=backend)

    def construct(self, x: Tensor) -> Tensor:
        gate, up, fused = self.gate_proj, self.up_proj, fuses_gate(self, x)
        if fused:
            gated = linear_swiglu(x, gate.weight, up.weight, gate.bias, up.bias, backend=self.backend)
        else:
            gated = self.swiglu(gate(x), up(x))
        return self.down_proj(gated)


class LlamaBlock(TakesCache):
    """Attention and the MLP, each after a norm and with a residual sum. It is called as LlamaAttention is."""

    def __init__(
        self, config: LlamaConfig, *, layer_index: int = 0, rotary: RotaryEmbedding | None = None,
        fuse_projections: bool | None = None, dtype: Any = ms.float32, backend: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(backend)
        shared = {"dtype": dtype, "backend": backend}
        self.input_layernorm = norm(config, config.hidden_size, dtype, backend)
        self.self_attn = LlamaAttention(config, layer_index=layer_index, rotary=rotary, **shared)
        self.post_attention_layernorm = norm(config, config.hidden_size, dtype, backend)
        self.mlp = LlamaMLP(config, fuse_projections=fuse_projections, **shared)
        self.add = ResidualAdd(backend)

    def construct(
        self, hidden: Tensor, positions: Tensor | None = None, cache: Any = None, segments: Any = None
    ) -> Tensor:
        attended = self.self_attn(self.input_layernorm(hidden), positions, cache, segments)
        normed, hidden = self.post_attention_layernorm(attended, hidden)
        return self.add(hidden, self.mlp(normed))


class Trunk(TakesCache):
    """From token ids to the last hidden state."""

    def __init__(self, config: LlamaConfig, fuse: bool | None, dtype: Any, backend: str | None) -> None:
        super().__init__(backend)
        rotary = RotaryEmbedding.from_config(config, backend=backend)
        shared = {"rotary": rotary, "fuse_projections": fuse, "dtype": dtype, "backend": backend}
        self.embed_tokens = Embedding(config, dtype, backend)
        self.layers = nn.CellList(
            [LlamaBlock(config, layer_index=index, **shared) for index in range(config.num_hidden_layers)]
        )
        self.norm = norm(config, config.hidden_size, dtype, backend)

    def construct(
        self, ids: Tensor, positions: Tensor | None = None, cache: Any = None, segments: Any = None
    ) -> Tensor:
        if cache is None:
            segments = find_documents(ids, positions, segments, backend=self.backend)
        hidden = self.embed_tokens(ids)
        for layer in self.layers:
            hidden = layer(hidden, positions, cache, segments)
        return self.norm(hidden)


class LlamaForCausalLM(Pretrained, Sharding, Generating):
    """`model(input_ids)` gives logits, [B, S, vocab]. `model(input_ids, labels)` gives the loss.

    As in transformers, labels are aligned with input_ids, and -100 does not count; nor does any other
    negative label. Parameters carry the names that they have in Hugging Face checkpoints.

    A position that is not greater than the one before it starts a new document, and documents do not see
    each other. `attention_mask` is 0 for padding. `num_items_in_batch` divides the summed loss. With a `cache`,
    the tokens are appended to those that it holds. `logits_to_keep` gives only that many last tokens' logits.
    """

    def __init__(
        self, config: LlamaConfig, *, fuse_projections: bool | None = None,
        dtype: Any = ms.float32, backend: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(backend)
        require_float_dtype(dtype)
        self.config, self.tied = config, config.tie_word_embeddings
        self.documents = Documents(backend)
        self.model = Trunk(config, fuse_projections, dtype, backend)
        if not self.tied:
            self.lm_head = dense(config, config.hidden_size, config.vocab_size, False, dtype, backend)
        self.head_product = HeadProduct(backend)
        self.next_token_loss = NextTokenLoss(backend)

    def construct(
        self, input_ids: Tensor, labels: Tensor | None = None, positions: Tensor | None = None, *,
        attention_mask: Tensor | None = None, num_items_in_batch: Any = None,
        cache: KVCache | None = None, logits_to_keep: int = 0,
    ) -> Tensor:  # fmt: skip
        check_arguments(input_ids, labels, positions, attention_mask, num_items_in_batch, logits_to_keep)
        if cache is not None:  # `decode` finds the documents on the host, and calls `_logits_of`
            return decode(self, input_ids, labels, positions, attention_mask, cache, logits_to_keep)

        positions, segments = self.documents(input_ids, positions, attention_mask)
        if labels is None:
            return self._logits_of(input_ids, positions, None, segments, logits_to_keep)
        x, weight = self._loss_inputs(self.model(input_ids, positions, None, segments))
        frozen = head_is_frozen(self)
        return self.next_token_loss(x, labels, num_items_in_batch, weight, frozen)

    def log_probs(
        self, input_ids: Tensor, positions: Tensor | None = None, *,
        attention_mask: Tensor | None = None, temperature: float = 1.0,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        """The log-probability of each token but the first, and the entropy of its prediction. Each is [B, S - 1].

        Both are 0 for padding, and for a token that padding precedes or that starts a document.
        """
        check_arguments(input_ids, None, positions, attention_mask, None, 0)
        positions, segments = self.documents(input_ids, positions, attention_mask, True)
        x, weight = self._loss_inputs(self.model(input_ids, positions, None, segments))
        frozen = head_is_frozen(self)
        return self.next_token_loss.of_each(x, weight, input_ids, segments, temperature, frozen)

    def _logits_of(self, ids: Tensor, positions: Any, cache: Any, segments: Any, keep: int) -> Tensor:
        hidden = self.model(ids, positions, cache, segments)
        if keep and keep != hidden.shape[1]:
            hidden = hidden[:, -keep:]
        fused = fuses_head(self)
        return self.head_product(hidden, self._head_matrix()) if fused else self.lm_head(hidden)

    def _loss_inputs(self, hidden: Tensor) -> tuple[Tensor, Tensor | None]:
        """The hidden state and the head's matrix, or else the logits."""
        fused = fuses_head(self)
        return (hidden, self._head_matrix()) if fused else (self.lm_head(hidden), None)

    def _head_matrix(self) -> Tensor:
        own = has_head(self)
        return self.lm_head.weight if own else self.model.embed_tokens.weight
