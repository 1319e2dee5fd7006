"""The private state that a training step depends on: frozen parameters and random numbers."""

import operator
from collections.abc import Sequence
from typing import Any

from mindspore import Parameter, Tensor

from .names import find

_is_trainable = operator.attrgetter("_param_info.requires_grad")


def trainable(parameters: Sequence[Parameter]) -> tuple[bool, ...]:
    """Each one's `requires_grad`. That property waits for the queued operators."""
    try:
        return tuple(map(_is_trainable, parameters))
    except AttributeError:
        return tuple(x.requires_grad for x in parameters)


def generator_for_graphs() -> Any:
    """The default generator, exempt from recomputation, which would step it again for the gradient's mask."""
    generator = find("dropout", "mindspore.common.generator:default_generator")
    find("dropout", "_step", generator)
    find("dropout", "_generator", generator).add_prim_attr("recompute", False)
    return generator


def advance(generator: Any, count: Tensor) -> tuple[Tensor, Tensor]:
    """In a graph, moves the generator on, and gives its seed and offset."""
    return generator._step(count)
