"""How a public function's tensors line up, which tells `mco.sharded` the splits that keep its result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

# Of a letter, or "...": the fields of the `groups.Group` that splits those axes, or None if they are whole.
GroupOf = Callable[[str], tuple[Any, ...] | None]
Local = Callable[[tuple[Any, ...]], Any]  # of one device's parts of the tensors


@dataclass(frozen=True)
class Axes:
    """One letter for each axis, as in einsum. A leading "..." stands for the same axes wherever it appears.

    Axes with one letter must be split alike, and the outputs' are then split so too.
    """

    inputs: Mapping[str, str]  # by the name of the argument
    outputs: tuple[str, ...]
    whole: Mapping[str, str] = field(default_factory=dict)  # the letters, or "...", never to split, and why
    # For a function whose devices communicate: makes what each runs, given the arguments that are no tensors.
    on_parts: Callable[[GroupOf, Mapping[str, Any]], Local] | None = None


Rule = Axes | Callable[[Mapping[str, Any]], Axes]

rules: dict[Callable[..., Any], Rule] = {}


def declare_axes(function: Callable[..., Any], rule: Rule) -> None:
    """A callable rule gets all arguments of the call by name, each tensor as its shape."""
    rules[function] = rule


def broadcast(letters: str, shape: tuple[int, ...]) -> str:
    """For a tensor whose axes of length 1 serve every part."""
    return "".join("1" if length == 1 else letter for letter, length in zip(letters, shape, strict=True))
