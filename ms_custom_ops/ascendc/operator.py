"""A user's kernel as a MindSpore primitive."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .arguments import Output, array_of


def _like_first(first: Any, *_others: Any) -> Any:
    return first


def _inputs_of(
    arguments: Callable[..., Any], out_dtype: Callable[..., Any] | None
) -> list[inspect.Parameter]:
    """MindSpore counts an operator's inputs in its function's signature."""
    parameters = list(inspect.signature(out_dtype or arguments).parameters.values())
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters):
        raise TypeError(
            f"{'out_dtype' if out_dtype else 'arguments'} needs a parameter for each tensor, not *args"
        )
    required = [parameter for parameter in parameters if parameter.default is parameter.empty]
    return required if out_dtype else required[:-1]


def _with_outputs_marked(args: Sequence[Any], outputs: Sequence[np.ndarray]) -> list[Any]:
    marked, covered = list(args), [0] * len(outputs)
    for position, arg in enumerate(args):
        array = array_of(arg)
        for index, output in enumerate(outputs):
            if isinstance(array, np.ndarray) and np.may_share_memory(array, output):
                marked[position] = Output(array)
                covered[index] += array.nbytes
    if any(count < output.nbytes for count, output in zip(covered, outputs, strict=True)):
        raise ValueError("the kernel's arguments leave out an output, or a part of one")
    return marked


class Operator(ops.Custom):
    """MindSpore calls back into Python, where the user's function plays the part of host tiling."""

    def __init__(
        self,
        entry: str,
        launch_kernel: Callable[..., None],
        arguments: Callable[..., Sequence[Any]],
        out_shape: Callable[..., Any] | None,
        out_dtype: Callable[..., Any] | None,
        bprop: Callable[..., Any] | None,
        tiling_key: int | Callable[..., int],
    ) -> None:
        parameters, dtypes_of = _inputs_of(arguments, out_dtype), out_dtype or _like_first

        def shapes_of(*shapes: Sequence[int]) -> Any:
            if len(shapes) != len(parameters):
                raise TypeError(
                    f"this operator of {entry} takes {len(parameters)} tensors, not {len(shapes)}"
                )
            if not all(shape and min(shape) > 0 for shape in shapes):
                raise ValueError(f"{entry} takes fixed shapes with an axis and an element, not {shapes}")
            return (out_shape or _like_first)(*shapes)

        def launch(*given: np.ndarray) -> Any:
            inputs = [x.view() for x in given]
            for x in inputs:
                x.flags.writeable = False
            shapes = shapes_of(*(list(x.shape) for x in inputs))
            dtypes = dtypes_of(*(getattr(ms, x.dtype.name.replace("bool", "bool_")) for x in inputs))
            several = isinstance(dtypes, tuple | list)
            outputs = [
                np.empty(shape, str(dtype).lower())
                for shape, dtype in (zip(shapes, dtypes, strict=True) if several else [(shapes, dtypes)])
            ]
            args = _with_outputs_marked(arguments(*inputs, *outputs), outputs)
            key = tiling_key(*inputs, *outputs) if callable(tiling_key) else tiling_key
            launch_kernel(*args, tiling_key=key)
            # MindSpore takes results through the buffer protocol, which has no bfloat16.
            results = tuple(y.view(np.uint16) if y.dtype.name == "bfloat16" else y for y in outputs)
            return results if several else results[0]

        launch.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        super().__init__(launch, shapes_of, dtypes_of, "pyfunc", bprop)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Operator":
        return self  # it has no state, and ops.Custom cannot be copied
