"""Peak MB beyond the inputs, in float32."""

from collections.abc import Iterator

from ... import specs
from .. import pytorch
from ..contenders import peak_megabytes
from . import Figures, Setup, Verdict, ratios

DEFAULT = True


def measure(setup: Setup) -> Figures:
    figures: Figures = {}
    for row in setup.rows("memory"):
        peers = [name for name in ("unfused", "compile", "torch") if name in row.peers]
        for column in ["ours", *(peers[:1] if setup.short else peers)]:  # each takes a process of its own
            if column not in pytorch.COLUMNS:
                figures[f"{row.operator} {column}"] = peak_megabytes(row, setup.backend, column)
            elif setup.torch:
                figures[f"{row.operator} {column}"] = setup.torch.peak(pytorch.row_run, row, column).added
    return figures


def targets(figures: Figures) -> Iterator[Verdict]:
    for spec in specs.families().values():
        for target in spec.memory_targets:
            for row in spec.rows:
                if "memory" in row.studies and target.applies(row):
                    found = ratios(figures, target.own, target.other, f"{row.operator} ")
                    yield Verdict(target.text, target.needed, True, found)
