"""Peak host memory in a training step of SmolLM2-135M with AdamW, float32, 1 x 4096 tokens."""

from collections.abc import Iterator

from . import Figures, Setup, Verdict, _smollm2, _steps, ratios

DEFAULT = False
LENGTH = 4096


def measure(setup: Setup) -> Figures:
    figures = {"MB, ours": _steps.ours(setup, LENGTH, 1)[1]}
    if setup.torch and _smollm2.has_transformers():
        figures["MB, torch"] = _steps.theirs(setup, LENGTH, 1, compiled=False, fastest=False)[1]
    return figures


def targets(figures: Figures) -> Iterator[Verdict]:
    yield Verdict("Memory at 4096 tokens over PyTorch's", 0.7, True, ratios(figures, "ours", "torch"))
