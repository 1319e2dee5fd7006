"""ms for a clipped AdamW step on the 272 float32 tensors of SmolLM2-135M."""

from collections.abc import Iterator

import mindspore as ms
import numpy as np

from ...optimizer import AdamW
from ..contenders import finished
from ..timing import turn_of
from . import Figures, Setup, Verdict, _torch_optimizer, ratios

DEFAULT = True


def measure(setup: Setup) -> Figures:
    shapes = _torch_optimizer.SHAPES
    weights = [ms.Parameter(np.ones(shape, np.float32), f"w{i}") for i, shape in enumerate(shapes)]
    gradients = tuple(ms.Tensor(np.full(shape, 0.01, np.float32)) for shape in shapes)
    turns = {"ours": turn_of(finished(AdamW(weights, max_grad_norm=1.0, backend=setup.backend), gradients))}
    if setup.torch:
        turns["torch"] = setup.torch.turn(_torch_optimizer.step)
    return setup.milliseconds(turns)


def targets(figures: Figures) -> Iterator[Verdict]:
    yield Verdict(
        "AdamW with clipping, over PyTorch's fused one", 1.3, False, ratios(figures, "torch", "ours")
    )
