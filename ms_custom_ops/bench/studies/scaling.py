"""Forward plus backward in float32, ms and MB, at 1024 tokens (x1) and at 10240 (x10)."""

from collections.abc import Iterator
from dataclasses import replace

from ..contenders import ours, peak_megabytes
from . import Figures, Setup, Verdict, ratios

DEFAULT = False


def measure(setup: Setup) -> Figures:
    figures: Figures = {}
    for row in setup.rows("scaling"):
        sizes = {f"{row.operator} x{n}": replace(row, tokens=1024 * n) for n in (1, 10)}
        times = setup.milliseconds({name: ours(sized, setup.backend) for name, sized in sizes.items()})
        for name, sized in sizes.items():
            figures |= {f"{name} ms": times[name], f"{name} MB": peak_megabytes(sized, setup.backend)}
    return figures


def targets(figures: Figures) -> Iterator[Verdict]:
    yield Verdict("Time and memory for ten times the tokens", 11, True, ratios(figures, "x10", "x1"))
