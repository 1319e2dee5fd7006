"""Switching a mindone model to the fused operators, and back.

Each cell that is switched gets a subclass of its own class, with another `construct`. So parameters, their
names, and every other instance of the class stay as they are.
"""

import functools
import sys
import time
import types
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mindspore import Tensor, nn

from .backends import choice
from .ops.rms_norm import rms_norm
from .ops.rope import rope_qk
from .ops.staging import narrow, widen
from .ops.swiglu import swiglu

_FAMILIES = ("Llama", "Mistral", "Qwen2")
_OPERATORS = {"Attention": "rope", "MLP": "swiglu", "RMSNorm": "rms_norm"}  # by the end of a class's name
_KNOWN = {
    f"mindone.transformers.models.{family.lower()}.modeling_{family.lower()}.{family}{part}": operator
    for family in _FAMILIES
    for part, operator in _OPERATORS.items()
}
_ROTATE = "apply_rotary_pos_emb"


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
    backend: str | None = None,
) -> PatchReport:
    """Switch mindone's LLaMA, Mistral or Qwen2 to the fused operators, in place of any earlier patch.

    What it has to leave alone is in the report, and is also a warning.
    """
    if backend is not None:
        choice.check_name(backend, "patch: backend")
    unpatch(model)
    wanted, report = {"rope": rope, "swiglu": swiglu, "rms_norm": rms_norm}, PatchReport()
    cells = [(name or type(cell).__name__, cell) for name, cell in model.cells_and_names()]
    if not any(_operator(cell) for _, cell in cells):
        report.skipped[cells[0][0]] = f"it has no cell of mindone's {', '.join(_FAMILIES)}"
        cells = []
    for name, cell in cells:
        operator = _operator(cell) or next(
            (operator for part, operator in _OPERATORS.items() if type(cell).__name__.endswith(part)), None
        )
        if operator is None or not wanted[operator]:
            continue
        if reason := _obstacle(cell):
            report.skipped[name] = reason
        else:
            object.__setattr__(cell, "__class__", _fused_class(cell.__class__, operator, backend))
            report.replaced.setdefault(operator, []).append(name)
    if report.replaced:
        _forget_graphs(model)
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
        _forget_graphs(model)


def _operator(cell: nn.Cell) -> str | None:
    return _KNOWN.get(f"{type(cell).__module__}.{type(cell).__name__}")


def _obstacle(cell: nn.Cell) -> str | None:
    operator = _operator(cell)
    if operator is None:
        return f"its class, {type(cell).__name__}, is not known"
    if "construct" in vars(cell):
        return "something else has replaced its construct"
    if operator == "swiglu" and (activation := type(cell.act_fn).__name__) not in ("SiLU", "SiLUActivation"):
        return f"its activation, {activation}, is not SiLU"
    if operator == "rope" and _ROTATE not in type(cell).construct.__code__.co_names:
        return f"its construct does not call {_ROTATE}"
    return None


def _forget_graphs(model: nn.Cell) -> None:
    """MindSpore files a cell's compiled graphs under the time of its creation."""
    for _, cell in model.cells_and_names():
        cell._create_time = time.time_ns()
        cell.phase_cache.clear()


@functools.cache
def _fused_class(original: Any, operator: str, backend: str | None) -> type:
    if operator == "rope":
        construct = _with_global(
            original.construct, _ROTATE, _rotation(backend), f"{original.__name__}_{backend}"
        )
    elif operator == "swiglu":
        construct = _mlp(backend)
    else:
        construct = _norm(backend, promotes=not original.__name__.startswith("Qwen2"))
    members = {"construct": construct, "_unfused_class": original, "__module__": construct.__module__}
    return type(original.__name__, (original,), members)


def _with_global(function: Any, name: str, value: Any, tag: str) -> Any:
    """The same code, in a copy of its module where `name` differs. A graph finds globals by module name."""
    module = types.ModuleType("")
    vars(module).update(function.__globals__, __name__=f"{function.__module__}_fused_{tag}", **{name: value})
    sys.modules[module.__name__] = module
    return types.FunctionType(
        function.__code__, vars(module), None, function.__defaults__, function.__closure__
    )


def _rotation(backend: str | None) -> Callable[..., Any]:
    def rotate(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        if cos.dtype != q.dtype:
            cos, sin = widen(cos), widen(sin)
        return rope_qk(q, k, cos, sin, layout="BHSD", backend=backend)

    return rotate


def _mlp(backend: str | None) -> Callable[..., Any]:
    def construct(self: Any, x: Tensor) -> Tensor:
        return self.down_proj(swiglu(self.gate_proj(x), self.up_proj(x), backend=backend))

    return construct


def _norm(backend: str | None, promotes: bool) -> Callable[..., Any]:
    """With a weight of another dtype, LLaMA's norm returns float32, and Qwen2's its input's dtype."""

    def construct(self: Any, hidden_states: Tensor) -> Tensor:
        if self.weight.dtype == hidden_states.dtype:
            return rms_norm(hidden_states, self.weight, self.variance_epsilon, backend=backend)
        normed = rms_norm(widen(hidden_states), widen(self.weight), self.variance_epsilon, backend=backend)
        return normed if promotes else narrow(normed, hidden_states.dtype)

    return construct
