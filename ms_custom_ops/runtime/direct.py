"""Eager launches that go straight to the CPU library, without gradients, and that can be replayed.

MindSpore's cost for each kernel, in a graph too, is near the arithmetic of a small model's one-token step.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from ..backends import choice, library
from .dispatch import Attrs, launch
from .interception import intercepting
from .staging import AtCompileTime, placeholder


class HostTensor(Tensor):
    """A Tensor over an array. MindSpore's own `reshape` would give a view that it copies when it is read."""

    array: np.ndarray
    origin: Any  # for whoever made it; a reshaped one has the same
    _requires_grad = False

    @staticmethod
    def over(array: np.ndarray, origin: Any = None) -> "HostTensor":
        tensor = Tensor.from_numpy(array)
        tensor.__class__ = HostTensor
        tensor.array, tensor.origin = array, origin
        return tensor

    def reshape(self, *shape: Any) -> "HostTensor":
        return HostTensor.over(self.array.reshape(*shape), self.origin)


def as_tensor(array: np.ndarray) -> Tensor:
    return HostTensor.over(array) if ms.get_context("device_target") == "CPU" else Tensor(array)


def are_constants(tensors: Iterable[Tensor], cells: Iterable[nn.Cell]) -> bool:
    """Whether each is a parameter, a tensor that one of the cells holds, or a placeholder."""
    held = {id(value) for cell in cells for value in vars(cell).values()}
    return all(isinstance(x, ms.Parameter) or id(x) in held or x is placeholder(x.dtype) for x in tensors)


_active: contextvars.ContextVar["Direct | None"] = contextvars.ContextVar("direct", default=None)

# Whether launches for that backend go straight to the library at the moment.
runs_directly = AtCompileTime(
    "runs_directly",
    lambda backend: (direct := _active.get()) is not None and direct.is_cpu(backend),
    lambda _: False,
)


class Direct(contextlib.ExitStack):
    """Within it, launches on the cpu backend run at once. MindSpore's own operators work as ever."""

    def __init__(self, recording: bool = False) -> None:
        super().__init__()
        self.recording = recording
        self.is_cpu: Callable[[str | None], bool] = functools.cache(
            lambda backend: choice.resolve(backend) == "cpu"
        )
        self._calls: list[Callable[[], None]] = []
        self._others: list[Tensor] = []  # operands that no launch made

    def __enter__(self) -> "Direct":
        self.enter_context(intercepting(self._kernel))
        self.callback(_active.reset, _active.set(self))
        return self

    def _kernel(self, name: str, backend: str | None, attrs: Attrs) -> Callable[..., Any] | None:
        if self.is_cpu(backend):
            return functools.partial(self._run, name, attrs)
        self.recording = False
        return None

    def _run(self, name: str, attrs: Attrs, *tensors: Tensor) -> Any:
        arrays = [
            x.array if isinstance(x, HostTensor) else np.asarray(x.asnumpy(), order="C") for x in tensors
        ]
        try:
            call, outputs = library.load("cpu").prepare(name, arrays, attrs)
        except TypeError:  # dtypes that differ are no fault where AMP is there to cast them
            self.recording = False
            with intercepting(lambda *_: None):
                return launch(name, "cpu", attrs, *tensors)
        call()
        if self.recording:
            self._calls.append(call)
            self._others += [x for x in tensors if not isinstance(x, HostTensor)]
        results = tuple(map(HostTensor.over, outputs))
        return results if len(results) > 1 else results[0]

    def replay(self, inputs: Sequence[Tensor], result: Tensor, cells: Iterable[nn.Cell]) -> "Replay | None":
        """None unless the recorded launches are all that lies between `inputs` and `result`."""
        if self.recording and isinstance(result, HostTensor) and are_constants(self._others, cells):
            return Replay(inputs, self._calls, result)
        return None


class Replay:
    """Recorded launches, bound to their buffers and to the weights' memory. Each call overwrites the result."""

    def __init__(self, inputs: Sequence[Any], calls: list[Callable[[], None]], result: Tensor) -> None:
        self._inputs, self._calls, self._result = [x.array for x in inputs], calls, result

    def takes(self, inputs: Sequence[Any]) -> bool:
        return all(bound.shape == x.array.shape for bound, x in zip(self._inputs, inputs, strict=True))

    def __call__(self, inputs: Sequence[Any]) -> Tensor:
        for bound, x in zip(self._inputs, inputs, strict=True):
            bound[...] = x.array
        for call in self._calls:
            call()
        return self._result
