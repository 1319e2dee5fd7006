"""Python that runs while a graph compiles, and at each call in PyNative mode."""

import functools
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from .._mindspore import Staged, requires_grad

in_graph = Staged("in_graph", lambda: False, lambda: True)

# A graph drops the gradients that nobody asked for. PyNative mode would compute them, so a bprop asks first.
needs_grad = Staged("needs_grad", requires_grad, lambda _: True)

# Whether a tensor is known to have no elements. Many of MindSpore's own operators refuse those.
is_empty = Staged("is_empty", lambda x: 0 in x.shape, lambda x: 0 in x["shape"])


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
_converter = Staged(
    "converter",
    lambda x, dtype: _unchanged if x.dtype == dtype else ops.cast,
    lambda x, dtype: _unchanged if x["dtype"].element_type() == dtype["value"] else ops.Cast(),
)
