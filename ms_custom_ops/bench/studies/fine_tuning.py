"""`ms-custom-ops fine-tune` on SmolLM2-135M-Instruct with rows of 1024 tokens, beside transformers and peft.

wait: seconds from the start of the process to the end of its first step. step: the median seconds of the later ones.
MB: the process's peak. LoRA has rank 8.
"""

import importlib.util
from collections.abc import Iterator

from . import Figures, Setup, Verdict, ratios
from ._fine_tuning import Job

DEFAULT = bool(importlib.util.find_spec("transformers"))
LENGTH = 1024
RANKS = {"full": None, "LoRA": 8}


def measure(setup: Setup) -> Figures:
    steps = 1 + (setup.rounds or 3)
    figures: Figures = {}
    for name, rank in RANKS.items():
        job = Job(setup, LENGTH, rank)
        results = {"ours": job.ours(steps)}
        if job.has_peer:
            least = job.theirs(
                2, fastest=False
            ).megabytes  # its optimiser's state exists from the second step
            results["torch"] = job.theirs(steps, fastest=True)._replace(megabytes=least)
        for who, result in results.items():
            figures |= {
                f"{name} {what}, {who}": x for what, x in zip(("wait", "step", "MB"), result, strict=True)
            }
    return figures


def targets(figures: Figures) -> Iterator[Verdict]:
    for name, speed, memory in (("full", 1.15, 0.9), ("LoRA", 1.3, 0.6)):
        waits, peaks = (ratios(figures, "ours", "torch", f"{name} {what}") for what in ("wait", "MB"))
        speeds = ratios(figures, "torch", "ours", f"{name} step")
        yield Verdict(f"The wait over PyTorch's, {name}", 1.1, True, waits)
        yield Verdict(f"A step's speed over PyTorch's, {name}", speed, False, speeds)
        yield Verdict(f"Peak memory over PyTorch's, {name}", memory, True, peaks)
