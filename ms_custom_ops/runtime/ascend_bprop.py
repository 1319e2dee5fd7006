"""On Ascend, attributes are arguments after the tensors, so a bprop receives them too."""

from typing import Any

from ..backends.primitive import Bprop
from .spelled_out import spell_out
from .staging import in_graph


def with_attribute_arguments(bprop: Bprop, tensors: int, attrs: tuple[Any, ...]) -> Bprop:
    """Adapt a bprop that takes only the tensors, out and dout."""
    zeros, nones = tuple(type(value)(0) for value in attrs), (None,) * len(attrs)

    def call(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return bprop(*arguments[:tensors], *arguments[-2:]) + (zeros if in_graph() else nones)

    return spell_out(call, tensors + len(attrs) + 2)
