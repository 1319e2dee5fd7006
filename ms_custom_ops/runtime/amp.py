"""Our operators under AMP and `to_float`.

A graph casts the inputs of a cell, before an operator sees them. PyNative mode instead casts each
operator's inputs after we have checked them and chosen the outputs' dtypes, so it is kept away from ours.
"""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .. import _mindspore
from .staging import narrow, placeholder

_FLOATS = (ms.float32, ms.float16, ms.bfloat16)


def call_uncast(kernel: Callable[..., Any], args: Sequence[Any], dtype: Any = None) -> Any:
    """Call the kernel out of AMP's reach. With `dtype`, its float inputs are cast to that first."""
    try:
        suspend_casts = _mindspore.cast_switch()
    except _mindspore.MissingNameError:
        if active_dtype() is not None:
            raise
        return kernel(*args)
    suspend_casts(True)
    try:
        return kernel(*(args if dtype is None else cast_floats(args, dtype)))
    finally:
        suspend_casts(False)


def cast_floats(args: Sequence[Any], dtype: Any) -> list[Any]:
    return [narrow(x, dtype) if isinstance(x, Tensor) and x.dtype in _FLOATS else x for x in args]


def active_dtype() -> Any:
    """The 16-bit dtype that AMP casts to at the moment, or None. Only an operator can tell."""
    dtype = ops.Identity()(placeholder(ms.float32)).dtype
    return None if dtype == ms.float32 else dtype


class _AnyOperator:
    """Equals every operator, and every function on its way to a launch."""

    def __eq__(self, function: object) -> bool:
        return str(getattr(function, "__module__", "")).startswith(("ms_custom_ops.ops.", f"{__package__}."))


_mindspore.keep_from_rewriting(_AnyOperator())
