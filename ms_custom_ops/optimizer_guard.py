"""The check that stops a compiled AdamW step once its plan is out of date.

MindSpore runs none of an inner cell's Python in such a step, so the check is a host operator of the graph.
"""

import weakref
from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, ops

from ._mindspore.graphs import register_host_function
from ._mindspore.training import trainable
from .optimizer_plan import Planner

_ADVICE = (
    "The optimiser has changed nothing. Make a new TrainOneStepCell, Model or ms.jit function around it. "
    "If the step came from MindSpore's compile cache, empty that."
)


class Guard:
    """It is made with the optimiser, since a step from the compile cache calls it without compiling."""

    def __init__(self, planner: Planner) -> None:
        reference = weakref.ref(planner)

        def check(counts: np.ndarray, assumed: np.ndarray) -> np.ndarray:
            if alive := reference():
                _check(alive.weights, counts, assumed)
            return counts

        self.planner, self.check, self.number = planner, check, register_host_function(check)

    def operator(self) -> ops.Custom | None:
        """Takes the counts' parameter and `assumed()`. A strict graph, as `ms.export` asks for, calls no Python."""
        if ms.get_context("jit_syntax_level") == ms.STRICT:
            return None
        operator = ops.Custom(self.check, lambda shape, _: shape, lambda dtype, _: dtype, "pyfunc")
        return operator.add_prim_attr("fn_id", self.number)

    def assumed(self) -> Tensor:
        """A row that says which weights are trainable, and one with the counts that follow from that."""
        self.planner.missed(flags := trainable(self.planner.weights))
        return Tensor(np.array([flags, self.planner.counts.parameter.asnumpy()], np.int32))


def _check(weights: Sequence[Parameter], counts: np.ndarray, assumed: np.ndarray) -> None:
    if (changed := assumed[0] != trainable(weights)).any():
        weight = weights[changed.argmax()]
        change = f"{weight.name} was {'unfrozen' if weight.requires_grad else 'frozen'}"
    elif (assumed[1] != counts).any():
        change = "the weights' own step counts were loaded or changed"
    else:
        return
    raise RuntimeError(f"AdamW: {change} after this step was compiled. {_ADVICE}")
