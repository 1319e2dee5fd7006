"""The private state that a training step depends on: frozen parameters and random numbers."""

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from mindspore import Generator, Parameter, Tensor, get_rng_state
from mindspore.nn.utils import no_init_parameters

from .names import find

_is_trainable = operator.attrgetter("_param_info.requires_grad")


def trainable(parameters: Sequence[Parameter]) -> tuple[bool, ...]:
    """Each one's `requires_grad`. That property waits for the queued operators."""
    try:
        return tuple(map(_is_trainable, parameters))
    except AttributeError:
        return tuple(x.requires_grad for x in parameters)


@contextlib.contextmanager
def parameters_without_values() -> Iterator[None]:
    """`no_init_parameters`, without the mark that it leaves on the class.

    Under semi_auto_parallel, that mark keeps a graph from initialising any later parameter, without an error.
    """
    before = vars(Parameter).get("init_param")
    try:
        with no_init_parameters():
            yield
    finally:
        Parameter.init_param = before
        if before is None:
            del Parameter.init_param


def generator_for_graphs() -> Any:
    """One with the default generator's state. Recomputation would step that one again for the gradient's mask.

    On MindSpore 2.10, `manual_seed` and `set_rng_state` write the offset that graphs read, but not the seed.
    """
    default, generator = find("dropout", "mindspore.common.generator:default_generator"), Generator()
    find("dropout", "_step", generator)
    generator._seed, generator._offset = (find("dropout", name, default) for name in ("_seed", "_offset"))
    primitive = find("dropout", "_generator", generator)
    primitive.add_prim_attr("manual_seed", default._generator.attrs.get("manual_seed", False))
    primitive.add_prim_attr("recompute", False)
    seed = get_rng_state().asnumpy().view(np.int64)[0]
    generator._seed.set_data(Tensor(seed))
    return generator


def npu_dropout() -> Any:
    """What `mint`'s dropout runs: (x, p, seed, offset) give the result and the mask."""
    return find("dropout", "mindspore.ops.auto_generate:DropoutExt")()


def advance(generator: Any, count: Tensor) -> tuple[Tensor, Tensor]:
    """In a graph, moves the generator on, and gives its seed and offset."""
    return generator._step(count)
