"""The speed and memory targets, as ratios within one run. They appear in the JSON only."""

from collections.abc import Iterator

from .. import specs
from . import studies
from .studies import Figures, Verdict
from .timing import Timing

Rows = dict[specs.Row, dict[str, Timing]]
Studies = dict[str, Figures]

EVERY_ROW = specs.Target("Over unfused, every row", 1, "unfused")


def verdicts(rows: Rows, figures: Studies) -> list[Verdict]:
    """Those that this run has figures for."""
    found = [*_of_rows(rows), *(v for name in figures for v in studies.load(name).targets(figures[name]))]
    return [verdict for verdict in found if verdict.ratios]


def _of_rows(rows: Rows) -> Iterator[Verdict]:
    """Families may share a target, by its text."""
    ratios: dict[tuple[str, float], dict[str, float]] = {}
    for spec in specs.families().values():
        for target in [*spec.targets, EVERY_ROW]:
            ratios.setdefault((target.text, target.needed), {}).update(
                (str(row), times[target.other].ms / times[target.own].ms)
                for row, times in rows.items()
                if row in spec.rows and target.applies(row) and {target.other, target.own} <= set(times)
            )
    return (Verdict(text, needed, False, found) for (text, needed), found in ratios.items())
