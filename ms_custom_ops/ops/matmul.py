"""The CPU kernels' matrix products, for the LLaMA's projections. They are not public.

The second operand may have another dtype than the first. On a CPU it is read as it is, so 16-bit weights
serve float32 activations exactly. On an NPU it is cast to the first's dtype, which is always the result's.
"""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .. import _mindspore
from ..backends.primitive import Bprop
from ..runtime.definitions import Function
from ..runtime.dispatch import Fallback, define, launch
from ..runtime.staging import in_graph, is_empty, narrow, needs_grad, no_grad, placeholder, widen


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    a_transposed: bool = False,
    b_transposed: bool = False,
    backend: str | None = None,
) -> Tensor:
    """a b. A flag says that an operand is stored as its transpose; if a is not, it is [..., K]."""
    return launch("matmul", backend, (a_transposed, b_transposed), a, b)


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    addend: Tensor | None = None,
    *,
    scale: float = 1.0,
    backend: str | None = None,
) -> Tensor:
    """addend + scale * x weight^T + bias, in one launch."""
    if bias is None and addend is None and scale == 1:  # fewer inputs make a cheaper call
        return launch("matmul", backend, (False, True), x, weight)
    absent = placeholder(getattr(x, "dtype", None))
    terms = (absent if bias is None else bias, absent if addend is None else addend)
    return launch("linear", backend, (scale, bias is not None, addend is not None), x, weight, *terms)


def amp_casts_products() -> bool:
    """Whether AMP level "auto" is at work. In a graph, only a product can tell."""
    if not in_graph():
        return _mindspore.amp_strategy() is not None
    probe = placeholder(ms.float32).reshape(1, 1)
    return ops.MatMul()(probe, probe).dtype != ms.float32


def _make_bprop(backend: str, a_transposed: bool, b_transposed: bool) -> Bprop:
    def bprop(a: Tensor, b: Tensor, _y: Tensor, dy: Tensor) -> Any:
        da = db = None
        if needs_grad(a) and a_transposed:
            da = launch("matmul", backend, (b_transposed, True), narrow(b, a.dtype), dy)
        elif needs_grad(a):
            da = launch("matmul", backend, (False, not b_transposed), dy, b)
        if needs_grad(b) and b_transposed:
            db = narrow(launch("matmul", backend, (True, a_transposed), dy, a), b.dtype)
        elif needs_grad(b):
            db = narrow(launch("matmul", backend, (not a_transposed, False), a, dy), b.dtype)
        return da, db

    return bprop


def _make_linear_bprop(backend: str, scale: float, has_bias: bool, has_addend: bool) -> Bprop:
    def bprop(x: Tensor, weight: Tensor, bias: Tensor, addend: Tensor, _y: Tensor, dy: Tensor) -> Any:
        dproduct = dy if scale == 1 else narrow(widen(dy) * scale, dy.dtype)
        dx = dweight = None
        if needs_grad(x):
            dx = launch("matmul", backend, (False, False), dproduct, weight)
        if needs_grad(weight):
            dweight = narrow(launch("matmul", backend, (True, False), dproduct, x), weight.dtype)
        if has_bias and needs_grad(bias) and not is_empty(dy):
            dbias = narrow(widen(dy).reshape(-1, bias.shape[0]).sum(0), bias.dtype)
        else:
            dbias = no_grad(bias)
        return dx, dweight, dbias, dy if has_addend else no_grad(addend)

    return bprop


def _built_in(a: Tensor, b: Tensor, a_transposed: bool, b_transposed: bool) -> Tensor:
    shape = (a.shape[1:] if a_transposed else a.shape[:-1]) + (b.shape[0 if b_transposed else 1],)
    if is_empty(a) or is_empty(b):
        return ops.zeros(shape, a.dtype)
    return ops.MatMul(a_transposed, b_transposed)(a.reshape(-1, a.shape[-1]), narrow(b, a.dtype)).reshape(
        shape
    )


def _unfused(a: Tensor, b: Tensor, a_transposed: bool, b_transposed: bool) -> Tensor:
    return narrow(_built_in(widen(a), b, a_transposed, b_transposed), a.dtype)


def _built_in_linear(
    x: Tensor, weight: Tensor, bias: Tensor, addend: Tensor, scale: float, has_bias: bool, has_addend: bool
) -> Tensor:
    y = _built_in(x, weight, False, True)
    if scale != 1:
        y = y * scale
    if has_bias:
        y = y + narrow(bias, y.dtype)
    return y + addend if has_addend else y


def _unfused_linear(
    x: Tensor, weight: Tensor, bias: Tensor, addend: Tensor, scale: float, has_bias: bool, has_addend: bool
) -> Tensor:
    return narrow(
        _built_in_linear(widen(x), weight, bias, widen(addend), scale, has_bias, has_addend), x.dtype
    )


def _fallbacks(built_in: Function) -> dict[str, Fallback]:
    return {
        "emulator": Fallback("the CPU kernel", "cpu"),
        "ascend": Fallback("MindSpore's `MatMul`", lambda _backend: built_in),
    }


define("matmul", _unfused, _make_bprop, fallbacks=_fallbacks(_built_in), read_for={"a": ["b"], "b": ["a"]})
define(
    "linear",
    _unfused_linear,
    _make_linear_bprop,
    fallbacks=_fallbacks(_built_in_linear),
    read_for={"x": ["weight"], "weight": ["x"], "bias": [], "addend": []},
)
