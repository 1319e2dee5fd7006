"""Eager launches that go straight to the CPU library, without gradients, and that can be replayed.

The Python between a small model's kernels takes as long as the arithmetic of its one-token step.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from mindspore import Tensor

from .. import _mindspore
from ..backends import choice, library
from .interception import intercepted
from .staging import placeholder


class _HostTensor(Tensor):
    """A Tensor over an array. MindSpore's own `reshape` would wake its queues, which spin beside our kernels."""

    _requires_grad = False

    def __init__(self, array: np.ndarray) -> None:
        super().__init__(Tensor.from_numpy(array))
        self.array = array

    def reshape(self, *shape: Any) -> "_HostTensor":
        return _HostTensor(self.array.reshape(*shape))


class Recorder:
    """Runs one call. Its launches on the cpu backend run at once, and MindSpore's own operators work as ever.

    The function must not write its tensors with MindSpore's operators, so give it no code of a user's.
    """

    def __init__(self, keeps_launches: bool) -> None:
        self._is_whole = keeps_launches
        self._backend = functools.cache(choice.resolve)
        self._calls: list[Callable[[], None]] = []
        self._operands: list[tuple[Tensor, np.ndarray]] = []  # those that no launch made

    def run(self, function: Callable[..., Tensor], inputs: Sequence[np.ndarray]) -> Tensor:
        self._inputs, self._result = inputs, intercepted(self._kernel, function, *map(_HostTensor, inputs))
        return Tensor(self._result.array) if isinstance(self._result, _HostTensor) else self._result

    def replay(self, constants: Iterable[Tensor]) -> "Replay | None":
        """None unless the launches are all that lies between the inputs, `constants` and the result."""
        if not (self._is_whole and isinstance(self._result, _HostTensor)):
            return None
        known = set(map(id, constants))
        for x, array in self._operands:
            if x is not placeholder(x.dtype) and (id(x) not in known or array.ctypes.data != x.data_ptr()):
                return None
        return Replay(self._inputs, self._calls, self._result.array)

    def _kernel(self, name: str, backend: str | None, attrs: tuple[Any, ...]) -> Callable[..., Any] | None:
        if self._backend(backend) == "cpu":
            return functools.partial(self._launch, name, attrs)
        self._is_whole = False
        return None

    def _launch(self, name: str, attrs: tuple[Any, ...], *tensors: Tensor) -> Any:
        arrays = [
            x.array if isinstance(x, _HostTensor) else np.asarray(x.asnumpy(), order="C") for x in tensors
        ]
        outputs = [np.empty(*each) for each in _outputs(name, attrs, *[(x.shape, x.dtype) for x in arrays])]
        call = library.load("cpu").bind(name, arrays, attrs, outputs)
        call()
        if self._is_whole:
            self._calls.append(call)
            self._operands += [x for x in zip(tensors, arrays, strict=True) if type(x[0]) is not _HostTensor]
        results = tuple(map(_HostTensor, outputs))
        return results if len(results) > 1 else results[0]


@functools.lru_cache(maxsize=256)  # every layer asks the same
def _outputs(name: str, attrs: tuple[Any, ...], *inputs: tuple[Any, np.dtype]) -> list[tuple[Any, str]]:
    shapes, dtypes = [shape for shape, _ in inputs], [dtype.name for _, dtype in inputs]
    return list(zip(*library.load("cpu").check(name, shapes, dtypes, attrs), strict=True))


class Replay:
    """Recorded launches, bound to the constants' memory. The caller knows whether that is still theirs."""

    def __init__(
        self, inputs: Sequence[np.ndarray], calls: list[Callable[[], None]], result: np.ndarray
    ) -> None:
        self._inputs, self._calls, self._result = inputs, calls, result

    def takes(self, inputs: Sequence[np.ndarray]) -> bool:
        return all(bound.shape == x.shape for bound, x in zip(self._inputs, inputs, strict=True))

    def __call__(self, inputs: Sequence[np.ndarray]) -> Tensor:
        _mindspore.synchronize()  # an optimiser's step may still be queued
        for bound, x in zip(self._inputs, inputs, strict=True):
            bound[...] = x
        for call in self._calls:
            call()
        return Tensor(self._result)
