"""Python that runs while a graph compiles, and at each call in PyNative mode."""

import functools
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from .._mindspore import AtCompileTime, requires_grad

in_graph = AtCompileTime("in_graph", lambda: False, lambda: True)

on_ascend = AtCompileTime("on_ascend", *[lambda: ms.get_context("device_target") == "Ascend"] * 2)

# A graph drops the gradients that nobody asked for. PyNative mode would compute them, so a bprop asks first.
needs_grad = AtCompileTime("needs_grad", requires_grad, lambda _: True)

# Whether a tensor is known to have no elements. Many of MindSpore's own operators refuse those.
is_empty = AtCompileTime("is_empty", lambda x: 0 in x.shape, lambda x: 0 in x["shape"])


def at_compile_time(function: Callable[..., bool]) -> AtCompileTime:
    """Lets a `construct` ask Python about its cell, in any mode. A graph can hand over `self`, but no child.

    In the module that defines it, AMP level O1 finds such a function only if its result is assigned to a name.
    """
    return AtCompileTime(
        function.__name__, function, lambda *args: function(*(each["value"] for each in args))
    )


def no_grad(x: Tensor) -> Tensor | None:
    """What a bprop returns for an input that gets no gradient."""
    return ops.zeros_like(x) if in_graph() else None


@ops.constexpr(reuse_result=False)
@functools.cache
def placeholder(dtype: Any) -> Tensor:
    """Stands in for an absent optional input; see tiling/schema.h."""
    return Tensor(np.zeros(1), dtype if isinstance(dtype, ms.dtype.Type) else ms.float32)


def widen(x: Tensor) -> Tensor:
    """As float32, for unfused arithmetic: on a CPU, MindSpore can do nothing with bfloat16 but cast it."""
    return narrow(x, ms.float32)


def narrow(x: Tensor, dtype: Any) -> Tensor:
    return _converter(x, dtype)(x, dtype)


def _unchanged(x: Tensor, _dtype: Any) -> Tensor:
    return x


# `narrow` has no branch of its own, because bprops call it too. A graph parses a function once. Under AMP
# level "auto", or an eager gradient of `ms.jit`, it throws the branches away before it reaches the bprops.
_converter = AtCompileTime(
    "converter",
    lambda x, dtype: _unchanged if x.dtype == dtype else ops.cast,
    lambda x, dtype: _unchanged if x["dtype"].element_type() == dtype["value"] else ops.Cast(),
)
