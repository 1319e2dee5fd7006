"""A LLaMA without its head."""

from typing import Any

from mindspore import Tensor, nn

from ..layers.rms_norm import RMSNorm
from ..layers.rope import RotaryEmbedding
from .block import LlamaBlock
from .config import LlamaConfig
from .embedding import Embedding


class Trunk(nn.Cell):
    """From token ids to the last hidden state."""

    def __init__(
        self, config: LlamaConfig, fuse_projections: bool | None, dtype: Any, backend: str | None
    ) -> None:
        super().__init__()
        rotary = RotaryEmbedding.from_config(config, backend=backend)
        self.embed_tokens = Embedding(config, dtype)
        self.layers = nn.CellList(
            [
                LlamaBlock(
                    config,
                    layer_index=index,
                    rotary=rotary,
                    fuse_projections=fuse_projections,
                    dtype=dtype,
                    backend=backend,
                )
                for index in range(config.num_hidden_layers)
            ]
        )
        self.norm = RMSNorm(config.hidden_size, config.rms_norm_eps, backend, dtype=dtype)

    def construct(
        self, ids: Tensor, positions: Tensor | None, segments: Tensor | None = None, caches: Any = None
    ) -> Tensor:
        hidden = self.embed_tokens(ids)
        for index, layer in enumerate(self.layers):
            if caches is not None:
                hidden = layer(hidden, positions, caches[index], None)[0]
            elif segments is not None:
                hidden = layer(hidden, positions, None, segments)
            else:
                hidden = layer(hidden, positions)
        return self.norm(hidden)
