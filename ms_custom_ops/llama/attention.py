"""Causal attention with grouped keys and values."""

from typing import Any

import mindspore as ms
from mindspore import Tensor

from ..layers.base import Layer
from ..layers.rms_norm import RMSNorm
from ..layers.rope import RotaryEmbedding
from ..ops.attention import attention
from ..ops.staging import narrow
from .config import LlamaConfig
from .documents import document_ids
from .full_mask import attend_under_full_mask
from .linear import linear


class LlamaAttention(Layer):
    """`attention(hidden, positions=None)` maps [B, S, H] to [B, S, H]. Without `rotary` it makes its own.

    `unseen` says which keys a token must not see, in place of the documents that `positions` imply. It is
    either the integer `segments` of `mco.attention`, or a boolean [B, S, slots + S].

    With a `cache` the result is (output, cache). `generate` passes a function that stores the new keys and
    values and attends over all of them. A pair of tensors is a window of earlier ones: see full_mask.py.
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
        self.kv_heads, self.head_dim = config.num_key_value_heads, config.head_dim
        self.group = config.num_attention_heads // self.kv_heads
        self.scale, self.window = self.head_dim**-0.5, config.windows[layer_index]
        hidden, narrower = config.hidden_size, self.kv_heads * self.head_dim
        self.q_proj = linear(config, hidden, narrower * self.group, config.qkv_bias, dtype, backend)
        self.k_proj = linear(config, hidden, narrower, config.qkv_bias, dtype, backend)
        self.v_proj = linear(config, hidden, narrower, config.qkv_bias, dtype, backend)
        self.o_proj = linear(config, narrower * self.group, hidden, config.o_bias, dtype, backend)
        self.qk_norm = config.qk_norm
        if self.qk_norm:
            self.q_norm = RMSNorm(self.head_dim, config.rms_norm_eps, backend, dtype=dtype)
            self.k_norm = RMSNorm(self.head_dim, config.rms_norm_eps, backend, dtype=dtype)
        self.rotary_emb = rotary or RotaryEmbedding.from_config(config, backend=backend)

    def construct(
        self, hidden: Tensor, positions: Tensor | None = None, cache: Any = None, unseen: Tensor | None = None
    ) -> Any:
        batch, length = hidden.shape[0], hidden.shape[1]
        heads, group, width = self.kv_heads, self.group, self.head_dim
        q = self.q_proj(hidden).reshape(batch, length, heads * group, width)
        k = self.k_proj(hidden).reshape(batch, length, heads, width)
        v = self.v_proj(hidden).reshape(batch, length, heads, width)
        if self.qk_norm:
            q, k = self.q_norm(q), self.k_norm(k)
        q, k = self.rotary_emb(q, k, positions)
        v = narrow(v, q.dtype)

        if isinstance(cache, (tuple, list)) or (unseen is not None and unseen.dtype == ms.bool_):
            mixed, cache = attend_under_full_mask(q, k, v, cache, unseen, self.scale, self.window)
        elif cache is not None:
            mixed = cache(q, k, v, self.scale, self.window, self.backend)
        else:
            if unseen is None and positions is not None:
                unseen = document_ids(positions, batch)
            mixed = attention(
                q, k, v, scale=self.scale, window=self.window, segments=unseen, backend=self.backend
            )
        output = self.o_proj(mixed.reshape(batch, length, heads * group * width))
        return output if cache is None else (output, cache)
