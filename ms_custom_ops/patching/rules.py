"""The form in which a library's table tells `patch` what to do with each class of cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mindspore import nn

from ..layers.base import is_as_built

Members = dict[str, Any]
Operators = tuple[str, ...]


@dataclass(frozen=True)
class Request:
    switches: frozenset[str]
    keep_logits: bool


class Obstacle(Exception):
    """Why a cell has to be left alone."""


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise Obstacle(otherwise)


def nothing(*_: Any) -> Members:
    return {}


@dataclass(frozen=True, eq=False)
class Rule:
    """Each check names the operator that its switch puts into a cell, or raises an Obstacle.

    Given those operators and the backend, `members` makes a subclass of the cell's class, and `attributes`
    are set on the cell itself. The subclass can call the original as `_unfused_construct`.
    """

    checks: Mapping[str, Callable[[nn.Cell, Request], str]]
    members: Callable[[Any, Operators, str | None], Members] = nothing
    attributes: Callable[[nn.Cell, Operators, str | None], Members] = nothing
    reported: bool = True  # false for a cell that only assists others


@dataclass(frozen=True)
class Table:
    covers: str  # for the message about a model that has none of its classes
    rules: Mapping[str, Rule]  # by the full name of a class
    # By the end of an unknown class's name: the switches that it misses.
    lookalikes: Mapping[str, tuple[str, ...]]
    # By the full name of a class: the flag of the library's config that fuses steps of it which we leave alone.
    own_switches: Mapping[str, str] = field(default_factory=dict)


def stock_class(cell: Any) -> str:
    """The full name of the class that the cell has without a patch."""
    kind = vars(type(cell)).get("_unfused_class", type(cell))
    return f"{kind.__module__}.{kind.__name__}"


def is_untouched(cell: nn.Cell, owner: nn.Cell) -> bool:
    """Whatever its class, the cell has no hook, no other `construct`, and the precision of `owner`."""
    return is_as_built(cell, type(cell), beside=owner)
