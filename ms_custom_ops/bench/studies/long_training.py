"""Peak memory of `fine-tune` on SmolLM2-135M-Instruct with rows of 4096 tokens, beside transformers."""

from collections.abc import Iterator

from . import Figures, Setup, Verdict, ratios
from ._fine_tuning import Job

DEFAULT = False
LENGTH, STEPS = 4096, 2


def measure(setup: Setup) -> Figures:
    job = Job(setup, LENGTH)
    figures = {"MB, ours": job.ours(STEPS).megabytes}
    if job.has_peer:
        figures["MB, torch"] = job.theirs(STEPS, fastest=False).megabytes
    return figures


def targets(figures: Figures) -> Iterator[Verdict]:
    yield Verdict("Memory at 4096 tokens over PyTorch's", 0.7, True, ratios(figures, "ours", "torch"))
