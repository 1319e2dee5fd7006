"""The private state that a training step depends on: frozen parameters and random numbers."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from mindspore import Parameter, Tensor, get_rng_state

from .names import find

_is_trainable = operator.attrgetter("_param_info.requires_grad")


def trainable(parameters: Sequence[Parameter]) -> tuple[bool, ...]:
    """Each one's `requires_grad`. That property waits for the queued operators."""
    try:
        return tuple(map(_is_trainable, parameters))
    except AttributeError:
        return tuple(x.requires_grad for x in parameters)


def generator_for_graphs() -> Any:
    """The default generator, exempt from recomputation, which would step it again for the gradient's mask.

    On MindSpore 2.10, `manual_seed` and `set_rng_state` write the offset that graphs read, but not the seed.
    """
    generator = find("dropout", "mindspore.common.generator:default_generator")
    find("dropout", "_step", generator)
    find("dropout", "_generator", generator).add_prim_attr("recompute", False)
    seed = get_rng_state().asnumpy().view(np.int64)[0]
    find("dropout", "_seed", generator).set_data(Tensor(seed))
    return generator


def advance(generator: Any, count: Tensor) -> tuple[Tensor, Tensor]:
    """In a graph, moves the generator on, and gives its seed and offset."""
    return generator._step(count)
