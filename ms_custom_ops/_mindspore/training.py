"""The private state that a training step depends on: frozen parameters, compiled graphs and random numbers."""

import operator
from collections.abc import Iterable
from typing import Any

from mindspore import Parameter

from .names import find

_is_trainable = operator.attrgetter("_param_info.requires_grad")


def trainable(parameters: Iterable[Parameter]) -> tuple[bool, ...]:
    """Each one's `requires_grad`. That property waits for the queued operators."""
    return tuple(map(_is_trainable, parameters))


def forget_all_graphs() -> None:
    """Have every graph compile again, as a new hook does. A model does not know the graphs that call it."""
    find("changing a compiled model", "mindspore.common.hook_handle:_update_hook_version")()


def default_generator() -> Any:
    """What `ms.manual_seed` seeds. Its `_step(count)` gives the seed and the offset, and moves the offset on."""
    return find("dropout", "mindspore.common.generator:default_generator")


def default_generator_in_graph() -> Any:
    """The same, exempt from recomputation, which would step it again and so give the gradient another mask."""
    generator = default_generator()
    find("dropout", "_generator", generator).add_prim_attr("recompute", False)
    return generator
