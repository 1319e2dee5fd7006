"""A user's kernel as a MindSpore primitive."""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import ops

from .arguments import Output
from .kernel import Kernel


def _like_first(first: Any, *_others: Any) -> Any:
    return first


class Operator(ops.Custom):
    """MindSpore calls back into Python, where the user's function plays the part of host tiling."""

    def __init__(
        self,
        kernel: Kernel,
        arguments: Callable[..., Sequence[Any]],
        out_shape: Callable[..., Any] | None,
        out_dtype: Callable[..., Any] | None,
        bprop: Callable[..., Any] | None,
        soc: str,
        tiling_key: int | Callable[..., int],
    ) -> None:
        shapes_of, dtypes_of = out_shape or _like_first, out_dtype or _like_first

        def launch(*given: Any) -> Any:
            if not all(isinstance(x, np.ndarray) for x in given):
                raise TypeError(
                    f"{kernel.entry} takes tensors with at least one axis; give a scalar the shape (1,)"
                )
            inputs = [x.view() for x in given]
            for x in inputs:
                x.flags.writeable = False
            shapes = shapes_of(*(list(x.shape) for x in inputs))
            dtypes = dtypes_of(*(ms.Tensor(np.empty(1, x.dtype)).dtype for x in inputs))
            several = isinstance(dtypes, tuple | list)
            outputs = [
                np.empty(shape, ms.dtype_to_nptype(dtype))
                for shape, dtype in (zip(shapes, dtypes, strict=True) if several else [(shapes, dtypes)])
            ]
            args = [
                Output(arg)
                if isinstance(arg, np.ndarray) and any(np.may_share_memory(arg, y) for y in outputs)
                else arg
                for arg in arguments(*inputs, *outputs)
            ]
            if sum(arg.array.nbytes for arg in args if isinstance(arg, Output)) < sum(
                y.nbytes for y in outputs
            ):
                raise ValueError(f"the arguments of {kernel.entry} leave out an output, or a part of one")
            key = tiling_key(*inputs, *outputs) if callable(tiling_key) else tiling_key
            kernel.launch(*args, soc=soc, tiling_key=key)  # type: ignore[arg-type]
            # MindSpore takes results through the buffer protocol, which has no bfloat16.
            results = tuple(y.view(np.uint16) if y.dtype.name == "bfloat16" else y for y in outputs)
            return results if several else results[0]

        super().__init__(launch, shapes_of, dtypes_of, "pyfunc", bprop)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Operator":
        return self  # it has no state, and ops.Custom cannot be copied
