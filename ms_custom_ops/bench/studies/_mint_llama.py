"""A LLaMA of MindSpore's own fused operators, for host_work.py to time. Its values are never read."""

import mindspore as ms
from mindspore import Parameter, Tensor, mint, nn, ops

from ...llama import LlamaConfig


def _linear(inputs: int, outputs: int) -> nn.Cell:
    return mint.nn.Linear(inputs, outputs, bias=False, dtype=ms.bfloat16)


class _Norm(nn.Cell):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = Parameter(ops.ones(width, ms.bfloat16))

    def construct(self, x: Tensor) -> Tensor:
        return ops.rms_norm(x, self.weight)[0]


class _Block(nn.Cell):
    def __init__(self, config: LlamaConfig) -> None:
        super().__init__()
        hidden, features, self.heads = (
            config.hidden_size,
            config.intermediate_size,
            config.num_attention_heads,
        )
        self.q, self.k, self.v, self.out = (_linear(hidden, hidden) for _ in range(4))
        self.gate, self.up, self.down = (
            _linear(hidden, features),
            _linear(hidden, features),
            _linear(features, hidden),
        )
        self.norm1, self.norm2 = _Norm(hidden), _Norm(hidden)

    def construct(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor) -> Tensor:
        normed, shape = self.norm1(x), (*x.shape[:2], self.heads, -1)
        q = ops.rotary_position_embedding(self.q(normed).reshape(shape), cos, sin)
        k = ops.rotary_position_embedding(self.k(normed).reshape(shape), cos, sin)
        v = self.v(normed).reshape(shape)
        mixed = ops.flash_attention_score(q, k, v, self.heads, attn_mask=mask, input_layout="BSND")
        x = x + self.out(mixed.reshape(x.shape))
        normed = self.norm2(x)
        return x + self.down(ops.swiglu(mint.cat((self.gate(normed), self.up(normed)), -1)))


class MintLlama(nn.Cell):
    def __init__(self, config: LlamaConfig, tokens: int) -> None:
        super().__init__()
        hidden = config.hidden_size
        self.embedding = mint.nn.Embedding(config.vocab_size, hidden, dtype=ms.bfloat16)
        self.blocks = nn.CellList([_Block(config) for _ in range(config.num_hidden_layers)])
        self.norm, self.head = _Norm(hidden), _linear(hidden, config.vocab_size)
        self.table = ops.ones((1, tokens, 1, hidden // config.num_attention_heads), ms.bfloat16)
        self.mask = ops.ones((tokens, tokens), ms.bool_)

    def construct(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = self.embedding(ids)
        for block in self.blocks:
            x = block(x, self.table, self.table, self.mask)
        logits = self.head(self.norm(x))[:, :-1].float()
        return mint.nn.functional.cross_entropy(logits.flatten(0, 1), labels[:, 1:].reshape(-1).long())
