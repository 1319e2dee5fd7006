"""Decisions that attention takes from shapes alone, in any mode."""

from typing import Any

import mindspore as ms
from mindspore import Tensor

from ..._mindspore import AtCompileTime


def of_shapes(function: Any) -> AtCompileTime:
    """Calls `function` with the tensors' shapes, in which a graph has -1 for an unknown length."""
    return AtCompileTime(
        function.__name__,
        lambda *args: function(*[x.shape if isinstance(x, Tensor) else x for x in args]),
        lambda *args: function(
            *[tuple(x["shape"]) if isinstance(x["dtype"], ms.dtype.TensorType) else x["value"] for x in args]
        ),
    )
