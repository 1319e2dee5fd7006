"""Peak MB beyond the inputs, at 1024 tokens (x1) and at 10240 (x10), of operators whose time is not linear."""

from collections.abc import Iterator
from dataclasses import replace

from ..contenders import peak_megabytes
from . import Figures, Setup, Verdict, ratios

DEFAULT = True


def measure(setup: Setup) -> Figures:
    return {
        f"{row.operator} x{n}": peak_megabytes(replace(row, tokens=1024 * n), setup.backend)
        for row in setup.rows("growth")
        for n in (1, 10)
    }


def targets(figures: Figures) -> Iterator[Verdict]:
    yield Verdict("Memory for ten times the tokens", 11, True, ratios(figures, "x10", "x1"))
