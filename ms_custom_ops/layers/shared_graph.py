"""One compiled graph for all cells that launch the same operators, such as the blocks of a model.

MindSpore compiles a cell for its own parameters, so a whole model's wait grows with its depth. And on a CPU,
eager launches are slow, since MindSpore's queues spin beside the kernels. So the cell's `construct` runs on
empty arrays while its launches are noted, and the notes are compiled, with the weights as arguments.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from .. import _mindspore
from ..backends import choice, library
from ..runtime.direct import HostTensor, are_constants
from ..runtime.dispatch import Attrs, launch
from ..runtime.interception import intercepting
from ..runtime.staging import AtCompileTime
from .base import is_as_built

# Whether a launch made it, its place among such results or among the inputs, and its axes after the first two
# if it was reshaped.
Operand = tuple[bool, int, tuple[int, ...] | None]
Step = tuple[str, Attrs, tuple[Operand, ...]]

_tracing: set[nn.Cell] = set()


class _Trace:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.inputs: list[Tensor] = []
        self.shapes: list[tuple[int, ...]] = []  # of the launches' results
        self.is_whole = True

    def kernel(self, name: str, backend: str | None, attrs: Attrs) -> Callable[..., Any]:
        self.is_whole &= choice.requested(backend) in ("auto", "cpu")
        return functools.partial(self._note, name, attrs)

    def _note(self, name: str, attrs: Attrs, *tensors: Tensor) -> Any:
        self.steps.append((name, attrs, tuple(map(self.operand, tensors))))
        results = []
        for shape, dtype in _outputs(name, attrs, *((x.shape, str(x.dtype).lower()) for x in tensors)):
            results.append(HostTensor.over(np.empty(shape, dtype), (self, len(self.shapes))))
            self.shapes.append(tuple(shape))
        return tuple(results) if len(results) > 1 else results[0]

    def operand(self, x: Tensor) -> Operand:
        trace, index = getattr(x, "origin", None) or (None, 0)
        if trace is self:
            self.is_whole &= x.shape[:2] == self.shapes[index][:2]
            return True, index, None if x.shape == self.shapes[index] else x.shape[2:]
        if not any(x is known for known in self.inputs):
            self.inputs.append(x)
        return False, next(index for index, known in enumerate(self.inputs) if x is known), None


@functools.lru_cache(maxsize=1024)
def _outputs(name: str, attrs: Attrs, *specs: tuple[tuple[int, ...], str]) -> list[tuple[list[int], str]]:
    shapes, dtypes = zip(*specs, strict=True)
    return list(zip(*library.load("cpu").check(name, shapes, dtypes, attrs), strict=True))


@functools.cache
def _graph(steps: tuple[Step, ...], result: int, learning: tuple[bool, ...]) -> Callable[..., Tensor]:
    def shared_graph(*given: Tensor) -> Tensor:
        inputs = [
            given[index] if learning[index] else ops.stop_gradient(given[index])
            for index in range(len(given))
        ]
        made: tuple[Tensor, ...] = ()
        for name, attrs, operands in steps:
            tensors: tuple[Tensor, ...] = ()
            for is_made, index, axes in operands:
                x = made[index] if is_made else inputs[index]
                tensors += (x if axes is None else x.reshape((x.shape[0], x.shape[1]) + axes),)  # noqa: RUF005
            outputs = launch(name, "cpu", attrs, *tensors)
            made += outputs if isinstance(outputs, tuple) else (outputs,)
        return made[result]

    return ms.jit(shared_graph, dynamic=1)  # a second shape compiles for all shapes


def _cells(cell: nn.Cell) -> Iterator[nn.Cell]:
    yield cell
    for name, child in cell.name_cells().items():
        if name != "_recompute_cell":
            yield from _cells(child)


def _run(cell: nn.Cell, x: Tensor, *others: Any) -> Tensor | None:
    trains = cell.training or _mindspore.records_gradients()
    if (
        not trains
        or cell in _tracing
        or ms.get_context("device_target") != "CPU"
        or _mindspore.amp_strategy()
    ):
        return None
    cells = list(_cells(cell))
    if choice.resolve(cell.backend) != "cpu" or not all(map(is_as_built, cells)):
        return None
    trace = _Trace()
    _tracing.add(cell)
    try:
        with intercepting(trace.kernel), _mindspore.no_gradients():
            is_made, result, _ = trace.operand(cell.construct(x, *others))
    finally:
        _tracing.remove(cell)
    # Any other float is what one of MindSpore's operators made, perhaps of an empty array.
    floats = [each for each in trace.inputs if each is not x and each.dtype not in (ms.int32, ms.int64)]
    if not (trace.is_whole and is_made and are_constants(floats, cells)):
        return None
    learning = tuple(each is x or getattr(each, "requires_grad", False) for each in trace.inputs)
    # A graph is kept for a Parameter's identity, but not for that of its view.
    inputs = [each.view(each.shape) if isinstance(each, ms.Parameter) else each for each in trace.inputs]
    return _graph(tuple(trace.steps), result, learning)(*inputs)


# run_compiled(cell, x, *others), in that cell's `construct`: its result, or None if it must go on by itself.
# It serves eager training on the cpu backend, where the cell and its children are as built.
run_compiled = AtCompileTime("run_compiled", _run, lambda *_: None)
