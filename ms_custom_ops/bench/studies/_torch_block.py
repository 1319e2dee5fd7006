"""The blocks of block.py in PyTorch."""

from typing import Any

from ...specs.rope import RopeQk
from ..pytorch import with_gradients
from ..timing import Run

ATTENTION = [[576], [576, 576], [192, 576], [192, 576], [576, 576]]
WEIGHTS = [*ATTENTION, [576], [1536, 576], [1536, 576], [576, 1536]]


def step(count: int) -> Run:
    import torch
    from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

    cos, sin = torch.randn(2, 256, 64)
    rope = RopeQk([], {"layout": "BSHD", "interleaved": False}).in_torch

    def block(x: Any, *weights: Any) -> Any:
        norm_in, wq, wk, wv, wo, norm_mlp, w_gate, w_up, w_down = weights
        normed = rms_norm(x, norm_in.shape, norm_in, 1e-6)
        q, k, v = (linear(normed, w).unflatten(-1, (-1, cos.shape[-1])) for w in (wq, wk, wv))
        q, k, v = (part.transpose(1, 2) for part in (*rope(q, k, cos, sin, None), v))
        mixed = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + linear(mixed.transpose(1, 2).flatten(2), wo)
        normed = rms_norm(x, norm_mlp.shape, norm_mlp, 1e-6)
        return x + linear(silu(linear(normed, w_gate)) * linear(normed, w_up), w_down)

    def blocks(x: Any, *weights: Any) -> Any:
        for first in range(0, len(weights), len(WEIGHTS)):
            x = block(x, *weights[first : first + len(WEIGHTS)])
        return x

    inputs = [torch.randn(4, 256, 576), *(0.02 * torch.randn(shape) for shape in WEIGHTS * count)]
    return with_gradients(blocks, inputs, tuple(range(len(inputs))))
