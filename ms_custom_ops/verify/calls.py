"""A spec's call, run and differentiated by MindSpore."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mindspore import Tensor, nn

from .._mindspore import grad_with_value
from ..specs import Call
from .float64 import Array


class Forward(nn.Cell):
    """The call as a cell."""

    def __init__(self, call: Call, backend: str | None) -> None:
        super().__init__()
        self.function, self.options = call.function, {**call.options, "backend": backend}

    def construct(self, *inputs: Any) -> Any:
        return self.function(*inputs, **self.options)


class Backward(nn.Cell):
    """(outputs, gradients of the inputs at `positions`), given the outputs' gradients."""

    def __init__(self, forward: nn.Cell, positions: tuple[int, ...]) -> None:
        super().__init__()
        self.forward = forward
        self.differentiate = grad_with_value()
        self.positions = positions

    def construct(self, dout: Any, *inputs: Any) -> Any:
        return self.differentiate(self.forward, None, self.positions)(*inputs, dout)


def as_arrays(result: Any) -> list[Array]:
    """A tensor, or nested tuples of them, as a flat list."""
    if isinstance(result, Tensor):
        return [result.asnumpy()]
    return [array for part in result for array in as_arrays(part)]


def as_dout(douts: Sequence[Array]) -> Any:
    return Tensor(douts[0]) if len(douts) == 1 else tuple(map(Tensor, douts))


def worst_error(call: Call, backend: str | None) -> float:
    """In the results and the gradients, as a share of the error bound."""
    forward, expected = Forward(call, backend), call.expected()
    if call.differentiable:
        douts = call.douts()
        results = Backward(forward, call.float_inputs)(as_dout(douts), *call.tensors())
        expected += call.expected_grads(douts)
    else:
        results = forward(*call.tensors())
    expected = [replace(e, bound=e.bound * call.widening(backend)) for e in expected]
    return max(e.excess(x) for x, e in zip(as_arrays(results), expected, strict=True))
