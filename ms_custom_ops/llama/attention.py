"""Causal attention with grouped keys and values."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..layers.base import Layer, OwnPrecision
from ..layers.rope import RotaryEmbedding, count_up
from ..ops.staging import narrow
from .config import LlamaConfig
from .linear import linear

Cache = tuple[Tensor, Tensor]  # keys and values, each [B, key-value heads, slots, head_dim]

_times = ops.BatchMatMul()
_times_transposed = ops.BatchMatMul(transpose_b=True)
_transposed_times = ops.BatchMatMul(transpose_a=True)


class LlamaAttention(Layer):
    """`attention(hidden, positions=None)` maps [B, S, H] to [B, S, H]. Without `rotary` it makes its own.

    Decoding also passes `cache`, a window of earlier keys and values, and `unseen`, [B, S, slots + S], which
    is true for the keys that a token must not see. It gets back (output, the window moved on by S).
    """

    def __init__(
        self,
        config: LlamaConfig,
        *,
        rotary: RotaryEmbedding | None = None,
        dtype: Any = ms.float32,
        backend: str | None = None,
    ) -> None:
        super().__init__(backend)
        self.kv_heads, self.head_dim = config.num_key_value_heads, config.head_dim
        self.group = config.num_attention_heads // self.kv_heads
        self.scale = self.head_dim**-0.5
        hidden, narrower, bias = config.hidden_size, self.kv_heads * self.head_dim, config.attention_bias
        self.q_proj = linear(config, hidden, narrower * self.group, bias, dtype)
        self.k_proj = linear(config, hidden, narrower, bias, dtype)
        self.v_proj = linear(config, hidden, narrower, bias, dtype)
        self.o_proj = linear(config, narrower * self.group, hidden, bias, dtype)
        self.rotary_emb = rotary or RotaryEmbedding.from_config(config, backend=backend)
        self.attend = _Attend()

    def construct(
        self,
        hidden: Tensor,
        positions: Tensor | None = None,
        cache: Cache | None = None,
        unseen: Tensor | None = None,
    ) -> Any:
        batch, length = hidden.shape[0], hidden.shape[1]
        heads, group, width = self.kv_heads, self.group, self.head_dim
        q = self.q_proj(hidden).reshape(batch, length, heads * group, width)
        k = self.k_proj(hidden).reshape(batch, length, heads, width)
        v = self.v_proj(hidden).reshape(batch, length, heads, width)
        q, k = self.rotary_emb(q, k, positions)

        # The query heads of a group become further rows of one matrix, so keys and values are never repeated.
        q = _swap(q.reshape(batch, length, heads, group * width)).reshape(batch, heads, length * group, width)
        k, v = _swap(k) * self.scale, _swap(v)
        if cache is not None:
            k = ops.concat((narrow(cache[0], k.dtype), k), 2)
            v = ops.concat((narrow(cache[1], v.dtype), v), 2)
        offsets = _score_offsets(unseen, length, group, q.dtype)
        mixed, _ = self.attend(q, k, v, offsets)
        mixed = _swap(mixed.reshape(batch, heads, length, group * width))
        output = self.o_proj(mixed.reshape(batch, length, heads * group * width))
        if cache is None:
            return output
        return output, (k[:, :, length:], v[:, :, length:])


def _swap(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 2, 1, 3))


def _score_offsets(unseen: Tensor | None, length: int, group: int, dtype: Any) -> Tensor:
    """0 or minus infinity for each row of queries and each key."""
    tokens = count_up(length * group) // group
    if unseen is None:
        unseen = count_up(length).reshape(1, -1) > tokens.reshape(-1, 1)
    else:
        unseen = ops.expand_dims(ops.gather(unseen, tokens, 1), 1)
    return ops.masked_fill(ops.cast(unseen, dtype), unseen, ops.cast(float("-inf"), dtype))


class _Attend(OwnPrecision):
    """softmax(q k^T + offsets) v, and the softmax itself for the sake of bprop."""

    def construct(self, q: Tensor, k: Tensor, v: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        weights = narrow(ops.softmax(_times_transposed(q, k) + offsets, -1), v.dtype)
        return _times(weights, v), weights

    def bprop(self, q: Tensor, k: Tensor, v: Tensor, offsets: Tensor, out: Any, dout: Any) -> Any:
        """MindSpore's own takes four passes over the scores; this takes one.

        dscores = weights * (dmixed v^T - mean), where each row's weighted mean is also dmixed . mixed.
        One more column in the matrix product subtracts it.
        """
        mixed, weights, dmixed = out[0], out[1], dout[0]
        ones = ops.ones_like(v[:, :, :, :1])
        mean = ops.dense(dmixed * mixed, ops.ones((1, v.shape[3]), v.dtype))  # faster than a sum on a CPU
        dscores = weights * _times_transposed(ops.concat((dmixed, -mean), 3), ops.concat((v, ones), 3))
        dq, dk, dv = _times(dscores, k), _transposed_times(dscores, q), _transposed_times(weights, dmixed)
        return dq, dk, dv, ops.zeros_like(offsets)
