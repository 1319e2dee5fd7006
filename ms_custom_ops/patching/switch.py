"""`patch` and `unpatch`.

Each cell that is switched gets a subclass of its own class, and perhaps other attributes. So parameters, their
names, and every other instance of the class stay as they are. What changes is in each library's table.
"""

import functools
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from mindspore import nn

from .._mindspore.cells import forget_graphs
from .._mindspore.recompute import follow_construct
from ..backends import choice
from .mindformers.table import MINDFORMERS
from .mindone.table import MINDONE
from .rules import Obstacle, Operators, Request, Rule, Table, require, stock_class

_TABLES = (MINDONE, MINDFORMERS)


@dataclass
class PatchReport:
    replaced: dict[str, list[str]] = field(default_factory=dict)  # the names of the cells, by operator
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by the name of the cell
    switches_off: list[str] = field(default_factory=list)  # the library's own, which would fuse more

    def __str__(self) -> str:
        counts = ", ".join(f"{operator} in {len(cells)} cells" for operator, cells in self.replaced.items())
        lines = [f"replaced {counts or 'nothing'}"]
        for reason in dict.fromkeys(self.skipped.values()):
            names = [name for name, why in self.skipped.items() if why == reason]
            lines.append(
                f"left {names[0]}{f' and {len(names) - 1} more' if names[1:] else ''} alone: {reason}"
            )
        if self.switches_off:
            lines.append(f"to fuse more, turn on {' and '.join(self.switches_off)} in the model's config")
        return "; ".join(lines)


def patch(
    model: nn.Cell,
    *,
    rope: bool = True,
    swiglu: bool = True,
    rms_norm: bool = True,
    attention: bool = True,
    router: bool = True,
    loss: bool = True,
    keep_logits: bool = True,
    backend: str | None = None,
) -> PatchReport:
    """Switch a model of mindone or mindformers to the fused operators, in place of any earlier patch.

    Without `keep_logits`, a call with labels gives only the loss, and never holds the logits.
    What it has to leave alone is in the report, and is also a warning.
    """
    if backend is not None:
        choice.check_name(backend, "patch: backend")
    if not (keep_logits or loss):
        raise ValueError("patch: keep_logits=False needs the fused loss, but loss is False")
    unpatch(model)
    wanted = {"rope": rope, "swiglu": swiglu, "rms_norm": rms_norm, "attention": attention, "loss": loss}
    wanted["router"] = router
    request = Request(frozenset(filter(wanted.get, wanted)), keep_logits)
    cells = {name or type(cell).__name__: cell for name, cell in model.cells_and_names()}
    classes = {stock_class(cell) for cell in cells.values()}
    report = PatchReport()
    if table := next((each for each in _TABLES if classes & each.rules.keys()), None):
        for name, cell in cells.items():
            if operators := _choose(table, name, cell, request, report):
                _switch(cell, table.rules[stock_class(cell)], operators, backend)
        report.switches_off = _switches_off(table, cells.values())
        forget_graphs(model)
    else:
        covered = ", or of ".join(each.covers for each in _TABLES)
        report.skipped[type(model).__name__] = f"it has no cell of {covered}"
    if report.skipped:
        warnings.warn(f"patch: {report}", stacklevel=2)
    return report


def unpatch(model: nn.Cell) -> None:
    """Undo `patch`. The weights stay as they are now."""
    if not isinstance(model, nn.Cell):
        raise TypeError(f"model has type {type(model).__name__}, but needs to be a mindspore.nn.Cell")
    patched = [cell for _, cell in model.cells_and_names() if "_unfused_class" in vars(type(cell))]
    for cell in patched:
        object.__setattr__(cell, "__class__", cell._unfused_class)
        names, former = vars(cell).pop("_unfused_attributes")
        for name in names:
            del vars(cell)[name]
        vars(cell).update(former)
        follow_construct(cell)
    if patched:
        forget_graphs(model)


def _choose(table: Table, name: str, cell: nn.Cell, request: Request, report: PatchReport) -> Operators:
    """The operators to put into this cell. They go into the report, and so does any obstacle."""
    rule, kind = table.rules.get(stock_class(cell)), type(cell).__name__
    if rule is None:
        if any(kind.endswith(end) and request.switches & set(each) for end, each in table.lookalikes.items()):
            report.skipped[name] = f"its class, {kind}, is not known"
        return ()
    if not rule.reported:
        report = PatchReport()
    operators = []
    for switch in filter(request.switches.__contains__, rule.checks):
        try:
            require("construct" not in vars(cell), "something else has replaced its construct")
            operators.append(rule.checks[switch](cell, request))
            report.replaced.setdefault(operators[-1], []).append(name)
        except Obstacle as reason:
            report.skipped[name] = str(reason)
    return tuple(operators)


def _switches_off(table: Table, cells: Iterable[nn.Cell]) -> list[str]:
    flags = [(cell, table.own_switches.get(stock_class(cell))) for cell in cells]
    return sorted({flag for cell, flag in flags if flag and not getattr(cell.config, flag, True)})


def _switch(cell: nn.Cell, rule: Rule, operators: Operators, backend: str | None) -> None:
    """The attributes bypass `Cell.__setattr__`, so that no cell among them becomes a child."""
    attributes = rule.attributes(cell, operators, backend)
    former = {name: vars(cell)[name] for name in attributes if name in vars(cell)}
    vars(cell).update(attributes, _unfused_attributes=(tuple(attributes), former))
    object.__setattr__(cell, "__class__", _fused_class(cell.__class__, rule, operators, backend))
    follow_construct(cell)


@functools.cache
def _fused_class(original: Any, rule: Rule, operators: Operators, backend: str | None) -> type:
    members = rule.members(original, operators, backend)
    members.update(_unfused_class=original, _unfused_construct=original.construct)
    members["__module__"] = members.get("construct", original.construct).__module__
    return type(original.__name__, (original,), members)
