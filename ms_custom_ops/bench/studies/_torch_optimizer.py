"""The step of optimizer.py in PyTorch."""

from ..timing import Run

_BLOCK = [
    (576,),
    (576, 576),
    (192, 576),
    (192, 576),
    (576, 576),
    (576,),
    (1536, 576),
    (1536, 576),
    (576, 1536),
]
SHAPES = [(49152, 576), *_BLOCK * 30, (576,)]


def step() -> Run:
    import torch

    weights = [torch.ones(shape, requires_grad=True) for shape in SHAPES]
    for weight in weights:
        weight.grad = torch.full_like(weight, 0.01)
    optimizer = torch.optim.AdamW(weights, fused=True)

    def run() -> None:
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()

    return run
