"""mindone's own code, with some of the functions that it calls exchanged."""

import functools
import inspect
import itertools
import sys
import types
from typing import Any

_copies = itertools.count()


def uses(function: Any, name: str) -> bool:
    return set(name.split(".")) <= set(inspect.unwrap(function).__code__.co_names)


def find(function: Any, name: str) -> Any:
    """What the function means by a global name."""
    return inspect.unwrap(function).__globals__[name]


def rebound(function: Any, names: dict[str, Any]) -> Any:
    """The same code, in a copy of its module where `names` differ. A graph finds globals by module name."""
    if inner := getattr(function, "__wrapped__", None):
        copy = rebound(inner, names)
        closure = [
            types.CellType(copy) if cell.cell_contents is inner else cell for cell in function.__closure__
        ]
        return functools.wraps(copy)(_rebuilt(function, function.__globals__, tuple(closure)))
    return _rebuilt(function, vars(_module(function.__globals__, names)), function.__closure__)


def _module(members: dict[str, Any], names: dict[str, Any]) -> types.ModuleType:
    module = types.ModuleType("")
    vars(module).update(members, __name__=f"{members['__name__']}_fused_{next(_copies)}")
    for name, value in names.items():
        outer, _, inner = name.partition(".")
        setattr(module, outer, _module(vars(members[outer]), {inner: value}) if inner else value)
    sys.modules[module.__name__] = module
    return module


def _rebuilt(function: Any, members: dict[str, Any], closure: Any) -> Any:
    return types.FunctionType(function.__code__, members, None, function.__defaults__, closure)
