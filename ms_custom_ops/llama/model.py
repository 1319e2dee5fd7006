"""The whole forward pass of a LLaMA: attention, MLP, block, trunk and head."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn
from mindspore.common.initializer import Normal

from ..layers.base import Layer, is_as_built
from ..layers.dense import HostDense, plain_dense
from ..layers.rms_norm import RMSNorm
from ..layers.rope import RotaryEmbedding
from ..layers.shared_graph import run_compiled
from ..layers.swiglu import SwiGLU
from ..ops.add import add
from ..ops.attention.function import self_attention
from ..ops.linear_swiglu import linear_swiglu
from ..ops.matmul import matmul
from ..runtime.direct import runs_directly
from ..runtime.staging import at_compile_time, narrow
from . import parallel
from .arguments import check_arguments
from .cache import KVCache, TakesCache, enter_cache
from .config import LlamaConfig
from .generate import Generating, append_to_cache
from .storage import Pretrained
from .tokens import Documents, Embedding, NextTokenLoss, activation_dtype


def _dense(config: LlamaConfig, inputs: int, outputs: int, bias: bool, dtype: Any, backend: Any) -> nn.Dense:
    arguments = inputs, outputs, Normal(config.initializer_range), "zeros", bias
    if ms.get_context("device_target") == "CPU":
        return HostDense(*arguments, dtype=dtype, backend=backend)
    return nn.Dense(*arguments, dtype=dtype)


def _norm(config: LlamaConfig, width: int, dtype: Any, backend: str | None) -> RMSNorm:
    return RMSNorm(width, config.rms_norm_eps, backend, dtype=activation_dtype(dtype))


class LlamaAttention(TakesCache):
    """Causal attention with grouped keys and values, from [B, S, H] to [B, S, H].

    `segments` are those of `mco.attention`, in place of the documents that `positions` imply. With a `cache`,
    these tokens follow the ones that it holds. Without `rotary`, the layer makes its own table.
    """

    def __init__(
        self,
        config: LlamaConfig,
        *,
        layer_index: int = 0,
        rotary: RotaryEmbedding | None = None,
        dtype: Any = ms.float32,
        backend: str | None = None,
    ) -> None:
        super().__init__(backend)
        self.heads, self.kv_heads = config.num_attention_heads, config.num_key_value_heads
        self.head_dim, self.window = config.head_dim, config.windows[layer_index]
        self.scale, self.qk_norm = self.head_dim**-0.5, config.qk_norm
        hidden, wide, slim = config.hidden_size, self.heads * self.head_dim, self.kv_heads * self.head_dim
        self.q_proj = _dense(config, hidden, wide, config.qkv_bias, dtype, backend)
        self.k_proj = _dense(config, hidden, slim, config.qkv_bias, dtype, backend)
        self.v_proj = _dense(config, hidden, slim, config.qkv_bias, dtype, backend)
        self.o_proj = _dense(config, wide, hidden, config.o_bias, dtype, backend)
        if self.qk_norm:
            self.q_norm = _norm(config, self.head_dim, dtype, backend)
            self.k_norm = _norm(config, self.head_dim, dtype, backend)
        self.rotary_emb = rotary or RotaryEmbedding.from_config(config, backend=backend)
        self.attend = self_attention  # `shard` replaces it

    def construct(
        self,
        hidden: Tensor,
        positions: Tensor | None = None,
        cache: KVCache | None = None,
        segments: Tensor | None = None,
    ) -> Tensor:
        batch, length = hidden.shape[0], hidden.shape[1]
        if cache is not None:
            positions = enter_cache(cache, self, hidden, positions, segments)

        q = self.q_proj(hidden).reshape(batch, length, self.heads, self.head_dim)
        k = self.k_proj(hidden).reshape(batch, length, self.kv_heads, self.head_dim)
        v = self.v_proj(hidden).reshape(batch, length, self.kv_heads, self.head_dim)
        joined = _norms_can_join_rope(self)
        if joined:
            norms = self.q_norm.weight, self.k_norm.weight, self.q_norm.eps, self.q_norm.offset
            q, k = self.rotary_emb(q, k, positions, norms=norms)
        elif self.qk_norm:
            q, k = self.rotary_emb(self.q_norm(q), self.k_norm(k), positions)
        else:
            q, k = self.rotary_emb(q, k, positions)
        v = narrow(v, q.dtype)

        scale, window, backend = self.scale, self.window, self.backend
        if cache is None:
            mixed = self.attend(q, k, v, positions, segments, scale=scale, window=window, backend=backend)
        else:
            mixed = cache.attend(q, k, v, scale=scale, window=window, backend=backend)
        return self.o_proj(mixed.reshape(batch, length, self.heads * self.head_dim))


@at_compile_time
def _norms_can_join_rope(cell: LlamaAttention) -> bool:
    if not (cell.qk_norm and is_as_built(cell.rotary_emb, beside=cell.rotary_emb)):
        return False
    norms = cell.q_norm, cell.k_norm
    plain = all(isinstance(norm, RMSNorm) and is_as_built(norm, beside=cell.q_norm) for norm in norms)
    return plain and len({(norm.eps, norm.offset, norm.weight.dtype) for norm in norms}) == 1


class LlamaMLP(Layer):
    """down(silu(gate(x)) * up(x)). With `fuse_projections`, `linear_swiglu` does all but the last step.

    By default it does so only where that is faster: in decoding, on the cpu backend. Its backward pass
    computes both projections again, so in training it trades time for memory. Projections with an adapter or
    a hook are always called.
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
        self.fuse_projections = fuse_projections
        hidden, wide = config.hidden_size, config.intermediate_size
        self.gate_proj = _dense(config, hidden, wide, config.mlp_bias, dtype, backend)
        self.up_proj = _dense(config, hidden, wide, config.mlp_bias, dtype, backend)
        self.down_proj = _dense(config, wide, hidden, config.mlp_bias, dtype, backend)
        self.swiglu = SwiGLU(backend=backend)

    def construct(self, x: Tensor) -> Tensor:
        gate, up = self.gate_proj, self.up_proj
        fused = runs_directly(self.backend) if self.fuse_projections is None else self.fuse_projections
        if fused and plain_dense(self, "gate_proj", "up_proj"):
            gated = linear_swiglu(x, gate.weight, up.weight, gate.bias, up.bias, backend=self.backend)
        else:
            gated = self.swiglu(gate(x), up(x))
        return self.down_proj(gated)


class LlamaBlock(TakesCache):
    """Attention and the MLP, each after a norm and with a residual sum. It is called as LlamaAttention is."""

    def __init__(
        self,
        config: LlamaConfig,
        *,
        layer_index: int = 0,
        rotary: RotaryEmbedding | None = None,
        fuse_projections: bool | None = None,
        dtype: Any = ms.float32,
        backend: str | None = None,
    ) -> None:
        super().__init__(backend)
        self.input_layernorm = _norm(config, config.hidden_size, dtype, backend)
        self.self_attn = LlamaAttention(
            config, layer_index=layer_index, rotary=rotary, dtype=dtype, backend=backend
        )
        self.post_attention_layernorm = _norm(config, config.hidden_size, dtype, backend)
        self.mlp = LlamaMLP(config, fuse_projections=fuse_projections, dtype=dtype, backend=backend)
        self.add = add  # `shard` replaces it

    def construct(
        self,
        hidden: Tensor,
        positions: Tensor | None = None,
        cache: KVCache | None = None,
        segments: Tensor | None = None,
    ) -> Tensor:
        if (
            cache is None
        ):  # in eager training on a CPU, the lines below run as one graph that all blocks share
            result = run_compiled(self, hidden, positions, None, segments)
            if result is not None:
                return result
        attended = self.self_attn(self.input_layernorm(hidden), positions, cache, segments)
        normed, hidden = self.post_attention_layernorm(attended, hidden)
        return self.add(hidden, self.mlp(normed), backend=self.backend)


class Trunk(TakesCache):
    """From token ids to the last hidden state."""

    def __init__(
        self, config: LlamaConfig, fuse_projections: bool | None, dtype: Any, backend: str | None
    ) -> None:
        super().__init__(backend)
        rotary = RotaryEmbedding.from_config(config, backend=backend)
        shared = {"rotary": rotary, "fuse_projections": fuse_projections, "dtype": dtype, "backend": backend}
        self.embed_tokens = Embedding(config, dtype, backend)
        self.layers = nn.CellList(
            [LlamaBlock(config, layer_index=index, **shared) for index in range(config.num_hidden_layers)]
        )
        self.norm = _norm(config, config.hidden_size, dtype, backend)

    def construct(
        self,
        ids: Tensor,
        positions: Tensor | None = None,
        cache: KVCache | None = None,
        segments: Tensor | None = None,
    ) -> Tensor:
        hidden = self.embed_tokens(ids)
        for layer in self.layers:
            hidden = layer(hidden, positions, cache, segments)
        return self.norm(hidden)


class LlamaForCausalLM(Pretrained, Generating):
    """`model(input_ids)` gives logits, [B, S, vocab]. `model(input_ids, labels)` gives the loss.

    As in transformers, labels are aligned with input_ids, and -100 does not count; nor does any other
    negative label. Parameters carry the names that they have in Hugging Face checkpoints.

    A position that is not greater than the one before it starts a new document, and documents do not see
    each other. `attention_mask` is 0 for padding. `num_items_in_batch` divides the summed loss.
    With a `cache`, the tokens are appended to those that it holds.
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
        self.config, self.tied = config, config.tie_word_embeddings
        self.documents = Documents(backend)
        self.model = Trunk(config, fuse_projections, dtype, backend)
        if not self.tied:
            self.lm_head = _dense(config, config.hidden_size, config.vocab_size, False, dtype, backend)
        self.head_product = matmul  # `shard` replaces it
        self.next_token_loss = NextTokenLoss(backend)

    def construct(
        self,
        input_ids: Tensor,
        labels: Tensor | None = None,
        positions: Tensor | None = None,
        *,
        attention_mask: Tensor | None = None,
        num_items_in_batch: Any = None,
        cache: KVCache | None = None,
    ) -> Tensor:
        check_arguments(input_ids, labels, positions, attention_mask, num_items_in_batch)
        if cache is not None:  # this checks the cache, and calls `_read`
            return append_to_cache(self, input_ids, labels, positions, attention_mask, cache)

        positions, segments = self.documents(input_ids, positions, attention_mask)
        hidden = self.model(input_ids, positions, None, segments)
        if labels is None:
            return self._logits(hidden)
        fused, frozen = _head_is_a_matrix(self), _head_is_frozen(self)
        if fused:
            return self.next_token_loss(hidden, labels, num_items_in_batch, self._head_matrix(), frozen)
        return self.next_token_loss(self._logits(hidden), labels, num_items_in_batch)

    def log_probs(
        self,
        input_ids: Tensor,
        positions: Tensor | None = None,
        *,
        attention_mask: Tensor | None = None,
        temperature: float = 1.0,
    ) -> tuple[Tensor, Tensor]:
        """The log-probability of each token but the first, and the entropy of its prediction. Each is [B, S - 1].

        Both are 0 for padding, and for a token that padding precedes or that starts a document.
        """
        check_arguments(input_ids, None, positions, attention_mask, None)
        positions, segments = self.documents(input_ids, positions, attention_mask, True)
        hidden = self.model(input_ids, positions, None, segments)
        fused = _head_is_a_matrix(self)
        x, weight = (hidden, self._head_matrix()) if fused else (self._logits(hidden), None)
        return self.next_token_loss.of_each(
            x, weight, input_ids, segments, temperature, _head_is_frozen(self)
        )

    def shard(
        self,
        mesh: Any,
        *,
        data: str | None = None,
        tensor: str | None = None,
        sequence_parallel: bool = False,
    ) -> None:
        """Split the model for a graph under semi_auto_parallel. `data` and `tensor` name axes of the Layout."""
        parallel.shard(self, _head_is_a_matrix(self), mesh, data, tensor, sequence_parallel)

    def _read(self, input_ids: Tensor, positions: Tensor, cache: KVCache) -> Tensor:
        """The cache knows these tokens' documents, and whose logits are wanted."""
        return self._logits(cache.wanted(self.model(input_ids, positions, cache, None)))

    def _logits(self, hidden: Tensor) -> Tensor:
        plain = _head_is_a_matrix(self)
        if plain:
            return self.head_product(hidden, self._head_matrix(), b_transposed=True, backend=self.backend)
        return self.lm_head(hidden)

    def _head_matrix(self) -> Tensor:
        has_head = _has_head(self)
        return self.lm_head.weight if has_head else self.model.embed_tokens.weight


@at_compile_time
def _has_head(model: LlamaForCausalLM) -> bool:
    """A tied model has none, until someone gives it one."""
    return getattr(model, "lm_head", None) is not None


@at_compile_time
def _head_is_a_matrix(model: LlamaForCausalLM) -> bool:
    """Then the fused loss can read it, and the logits never exist in full."""
    return not _has_head(model) or (plain_dense(model, "lm_head") and model.lm_head.bias is None)


@at_compile_time
def _head_is_frozen(model: LlamaForCausalLM) -> bool:
    return _head_is_a_matrix(model) and not model._head_matrix().requires_grad
