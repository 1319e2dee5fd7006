"""A LLaMA's MLP, and the block that joins it to attention."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..backends import choice
from ..layers.base import Layer
from ..layers.dense import is_altered, plain_dense, question
from ..layers.rms_norm import RMSNorm
from ..layers.rope import RotaryEmbedding
from ..ops.linear_swiglu import linear_swiglu
from ..ops.swiglu import swiglu
from .attention import LlamaAttention
from .config import LlamaConfig
from .linear import linear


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
        self.gate_proj = linear(config, hidden, wide, config.mlp_bias, dtype, backend)
        self.up_proj = linear(config, hidden, wide, config.mlp_bias, dtype, backend)
        self.down_proj = linear(config, wide, hidden, config.mlp_bias, dtype, backend)

    def construct(self, x: Tensor) -> Tensor:
        return self._project(x, self.fuse_projections)

    def decode(self, x: Tensor) -> Tensor:
        """The same, where no gradient will be asked for."""
        return self._project(
            x, _is_cpu(self.backend) if self.fuse_projections is None else self.fuse_projections
        )

    def _project(self, x: Tensor, fused: bool | None) -> Tensor:
        gate, up = self.gate_proj, self.up_proj
        if fused and plain_dense(self, "gate_proj", "up_proj"):
            return self.down_proj(
                linear_swiglu(x, gate.weight, up.weight, gate.bias, up.bias, backend=self.backend)
            )
        return self.down_proj(swiglu(gate(x), up(x), backend=self.backend))


@ops.constexpr(reuse_result=False)
def _is_cpu(backend: str | None) -> bool:
    return choice.resolve(backend) == "cpu"


class LlamaBlock(Layer):
    """`block(hidden, positions=None)` maps [B, S, H] to [B, S, H]. See LlamaAttention for the rest."""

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
        self.input_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps, backend, dtype=dtype)
        self.self_attn = LlamaAttention(
            config, layer_index=layer_index, rotary=rotary, dtype=dtype, backend=backend
        )
        self.post_attention_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps, backend, dtype=dtype)
        self.mlp = LlamaMLP(config, fuse_projections=fuse_projections, dtype=dtype, backend=backend)

    def construct(
        self, hidden: Tensor, positions: Tensor | None = None, cache: Any = None, unseen: Tensor | None = None
    ) -> Any:
        attended = self.self_attn(self.input_layernorm(hidden), positions, cache, unseen)
        if cache is not None:
            attended, cache = attended
        normed, hidden = self.post_attention_layernorm(attended, hidden)
        if cache is None:
            return hidden + self.mlp(normed)
        decodes = _mlp_decodes(self)
        if decodes:
            return hidden + self.mlp.decode(normed), cache
        return hidden + self.mlp(normed), cache


@question
def _mlp_decodes(block: nn.Cell) -> bool:
    """Whether `decode` stands for a call: not if there is a hook, or a subclass with only a new `construct`."""
    kinds = [vars(kind) for kind in type(block.mlp).__mro__ if vars(kind).keys() & {"construct", "decode"}]
    return "decode" in kinds[0] and not is_altered(block.mlp)
