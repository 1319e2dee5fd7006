"""Our operators under AMP and `to_float`.

A graph casts the inputs of a cell, before an operator sees them. PyNative mode instead casts each
operator's inputs after we have checked them and chosen the outputs' dtypes, so it is kept away from ours.
"""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops
from mindspore._c_expression import MixedPrecisionType, PyNativeExecutor_
from mindspore.rewrite.common import namespace
from mindspore.rewrite.parsers.assign_parser import AssignParser

from .staging import narrow, placeholder

_executor = PyNativeExecutor_.get_instance()
_NO_CASTS = MixedPrecisionType.NOTSET
_FLOATS = (ms.float32, ms.float16, ms.bfloat16)


def call_uncast(kernel: Callable[..., Any], args: Sequence[Any], dtype: Any = None) -> Any:
    """Call the kernel out of AMP's reach. With `dtype`, its float inputs are cast to that first."""
    _executor.set_mixed_precision_type(_NO_CASTS, True)
    try:
        return kernel(*(args if dtype is None else cast_floats(args, dtype)))
    finally:
        _executor.set_mixed_precision_type(_NO_CASTS, False)


def cast_floats(args: Sequence[Any], dtype: Any) -> list[Any]:
    return [narrow(x, dtype) if isinstance(x, Tensor) and x.dtype in _FLOATS else x for x in args]


def active_dtype() -> Any:
    """The 16-bit dtype that AMP casts to at the moment, or None. Only an operator can tell."""
    dtype = ops.Identity()(placeholder(ms.float32)).dtype
    return None if dtype == ms.float32 else dtype


def keep_from_rewriting(*callables: Any) -> None:
    """Level O1 copies the source of the functions and cells that it meets, and loses globals on the way."""
    for each in callables:
        cell = isinstance(each, type)
        (namespace._subtree_black_list if cell else AssignParser._function_parse_black_list).append(each)
