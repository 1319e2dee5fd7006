"""A training step of SmolLM2-135M with AdamW, float32, 1 x 1024 tokens: the fastest of three, and peak host memory."""

from collections.abc import Iterator

from . import Figures, Setup, Verdict, _smollm2, _steps, ratios

DEFAULT = True
LENGTH = 1024


def measure(setup: Setup) -> Figures:
    steps = 1 + (setup.rounds or 2)  # the first one compiles
    seconds, megabytes = _steps.ours(setup, LENGTH, steps)
    figures = {"seconds, ours": seconds, "MB, ours": megabytes}
    if setup.torch and _smollm2.has_transformers():
        for name, compiled in (("torch", False), ("compile", True)):
            figures[f"seconds, {name}"] = _steps.theirs(
                setup, LENGTH, steps, compiled=compiled, fastest=True
            )[0]
        figures["MB, torch"] = _steps.theirs(setup, LENGTH, 1, compiled=False, fastest=False)[1]
    return figures


def targets(figures: Figures) -> Iterator[Verdict]:
    speeds = ratios(figures, "torch", "ours", "seconds") | ratios(figures, "compile", "ours", "seconds")
    yield Verdict("Training speed over PyTorch", 1, False, speeds)
    yield Verdict("Training memory over PyTorch's", 1.1, True, ratios(figures, "ours", "torch", "MB"))
