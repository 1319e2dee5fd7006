"""`patch` and `unpatch`.

Each cell that is switched gets a subclass of its own class, with another `construct`. So parameters, their
names, and every other instance of the class stay as they are.
"""

import functools
import warnings
from dataclasses import dataclass, field
from typing import Any

from mindspore import nn

from .._mindspore import forget_graphs
from ..backends import choice
from ..layers.dense import is_altered
from . import attention as attentions
from . import layers
from . import loss as losses
from .families import FAMILIES, PARTS, Family, family_of
from .rebinding import find, rebound, uses

_ROTATE, _ATTEND = "apply_rotary_pos_emb", "eager_attention_forward"
_GATES = {"SiLU": "swiglu", "SiLUActivation": "swiglu", "GELUTanh": "geglu", "NewGELUActivation": "geglu"}


@dataclass
class PatchReport:
    replaced: dict[str, list[str]] = field(default_factory=dict)  # the names of the cells, by operator
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by the name of the cell

    def __str__(self) -> str:
        counts = ", ".join(f"{operator} in {len(cells)} cells" for operator, cells in self.replaced.items())
        lines = [f"replaced {counts or 'nothing'}"]
        for reason in dict.fromkeys(self.skipped.values()):
            names = [name for name, why in self.skipped.items() if why == reason]
            lines.append(
                f"left {names[0]}{f' and {len(names) - 1} more' if names[1:] else ''} alone: {reason}"
            )
        return "; ".join(lines)


def patch(
    model: nn.Cell,
    *,
    rope: bool = True,
    swiglu: bool = True,
    rms_norm: bool = True,
    attention: bool = True,
    loss: bool = True,
    keep_logits: bool = True,
    backend: str | None = None,
) -> PatchReport:
    """Switch a mindone model to the fused operators, in place of any earlier patch.

    Without `keep_logits`, a call with labels gives only the loss, and never holds the logits.
    What it has to leave alone is in the report, and is also a warning.
    """
    if backend is not None:
        choice.check_name(backend, "patch: backend")
    if not (keep_logits or loss):
        raise ValueError("patch: keep_logits=False needs the fused loss, but loss is False")
    unpatch(model)
    wanted = {"rope": rope, "swiglu": swiglu, "rms_norm": rms_norm, "attention": attention, "loss": loss}
    cells = [(name or type(cell).__name__, cell) for name, cell in model.cells_and_names()]
    report = PatchReport()
    if not any(family_of(type(cell)) for _, cell in cells):
        report.skipped[cells[0][0]] = f"it has no cell of mindone's {', '.join(FAMILIES)}"
        cells = []
    for name, cell in cells:
        operators = []
        switches = next((each for part, each in PARTS.items() if type(cell).__name__.endswith(part)), ())
        for switch in filter(wanted.get, switches):
            try:
                operators.append(_operator(cell, switch, keep_logits))
                report.replaced.setdefault(operators[-1], []).append(name)
            except _Obstacle as reason:
                report.skipped[name] = str(reason)
        if attention and _is_trunk(cell):
            operators = ["trunk"]
        if operators:
            object.__setattr__(cell, "__class__", _fused_class(cell.__class__, tuple(operators), backend))
    if report.replaced:
        forget_graphs(model)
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
    if patched:
        forget_graphs(model)


def _is_trunk(cell: nn.Cell) -> bool:
    """Those without this method also find packed documents in the positions, so no mask is known to be plain."""
    known = family_of(type(cell)) is not None and hasattr(type(cell), "_update_causal_mask")
    return known and "_update_causal_mask" not in vars(cell) and cell.config._attn_implementation == "eager"


class _Obstacle(Exception):
    pass


def _require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise _Obstacle(otherwise)


def _operator(cell: nn.Cell, switch: str, keep_logits: bool) -> str:
    """The operator that this switch puts into the cell."""
    if (family := family_of(type(cell))) is None:
        raise _Obstacle(f"its class, {type(cell).__name__}, is not known")
    _require("construct" not in vars(cell), "something else has replaced its construct")
    called = {"rope": _ROTATE, "attention": _ATTEND, "loss": family.criterion or "loss_function"}.get(switch)
    _require(called is None or uses(type(cell).construct, called), f"its construct does not call {called}")
    if switch == "attention":
        kind = cell.config._attn_implementation
        _require(kind == "eager", f"its attn_implementation is {kind}, not eager")
    if switch == "swiglu":
        activation = getattr(cell, family.activation)
        gate = _GATES.get(type(activation).__name__, "")
        fused = gate == "swiglu" or (gate and not family.packed)
        _require(
            fused, f"its activation, {type(activation).__name__}, is not SiLU or a GELU that can be fused"
        )
        _require(not is_altered(activation), "its activation has a hook")
        return gate
    if switch == "loss":
        standard = family.criterion or getattr(cell.loss_function, "__name__", None) == "ForCausalLMLoss"
        _require(standard, "it has a loss_function of its own")
        return "cross_entropy" if keep_logits else "linear_cross_entropy"
    return switch


@functools.cache
def _fused_class(original: Any, operators: tuple[str, ...], backend: str | None) -> type:
    members = _members(original.construct, family_of(original), operators, backend)
    members.update(_unfused_class=original, __module__=members["construct"].__module__)
    return type(original.__name__, (original,), members)


def _members(construct: Any, family: Any, operators: tuple[str, ...], backend: str | None) -> dict[str, Any]:
    first = operators[0]
    if first in ("swiglu", "geglu"):
        return {"construct": layers.mlp(family, first, backend)}
    if first == "trunk":
        return {"construct": attentions.trunk_construct, "_unfused_construct": construct}
    if first == "rms_norm":
        return {"construct": layers.norm(family, backend)}
    if first in ("rope", "attention"):
        return _attention_members(construct, family, operators, backend)
    if family.criterion:
        members = {"construct": rebound(construct, {family.criterion: losses.criterion(backend)})}
    else:
        members = {"construct": construct, "loss_function": losses.loss_function(backend)}
    if first == "linear_cross_entropy":
        members.update(_with_logits=members["construct"], construct=losses.without_logits(family, backend))
    return members


def _attention_members(
    construct: Any, family: Family, operators: tuple[str, ...], backend: str | None
) -> dict[str, Any]:
    names = {_ROTATE: layers.rotation(backend)} if "rope" in operators else {}
    if "attention" not in operators:
        return {"construct": rebound(construct, names)}
    attend = attentions.forward(find(construct, _ATTEND), family, backend)
    return {
        "construct": attentions.construct,
        "_with_weights": rebound(construct, names),
        "_without_weights": rebound(construct, {**names, _ATTEND: attend}),
    }
