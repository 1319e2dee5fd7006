"""Measurements that are not a row of the main table.

Each module here whose name has no leading underscore is a study of that name. Its docstring is the caption, and it has

- `DEFAULT`, whether it runs without --all or --only;
- `measure(setup)`, which returns its figures by name, and is called in graph mode;
- `targets(figures)`, which yields a Verdict for each ratio of interest.

What PyTorch runs for it goes in a module that does not import MindSpore; see pytorch.py.
"""

import importlib
import pkgutil
from dataclasses import dataclass
from types import ModuleType

from ... import specs
from ..pytorch import PyTorch
from ..timing import ROUNDS, Turn, compare

Figures = dict[str, float]


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


@dataclass(frozen=True)
class Setup:
    backend: str
    rounds: int | None
    torch: PyTorch | None
    short: bool  # the default run

    def milliseconds(self, turns: dict[str, Turn], usual_rounds: int = ROUNDS) -> Figures:
        return {name: timing.ms for name, timing in compare(turns, self.rounds, usual_rounds).items()}

    def rows(self, study: str) -> list[specs.Row]:
        """Those that ask for the study."""
        return [row for row in specs.rows() if study in row.studies and (row.default or not self.short)]


@dataclass(frozen=True)
class Verdict:
    target: str
    needed: float
    at_most: bool
    ratios: Figures

    @property
    def met(self) -> bool:
        return all(x <= self.needed if self.at_most else x >= self.needed for x in self.ratios.values())


def ratios(figures: Figures, top: str, bottom: str, prefix: str = "") -> Figures:
    """For each figure whose name has `top` in it, its ratio to the one with `bottom` there."""
    others = {name: name.replace(top, bottom) for name in figures if top in name and name.startswith(prefix)}
    return {name: figures[name] / figures[other] for name, other in others.items() if figures.get(other)}
