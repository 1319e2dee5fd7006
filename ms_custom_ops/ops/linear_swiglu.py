"""The gated projection of a LLaMA MLP in one operator."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from ..runtime.axes import Axes, declare_axes
from ..runtime.dispatch import Fallback, define, launch
from ..runtime.staging import is_empty, narrow, needs_grad, no_grad, placeholder, widen
from . import matmul, swiglu  # noqa: F401  (matmul defines an operator of the bprop)


def linear_swiglu(
    x: Tensor,
    w_gate: Tensor,
    w_up: Tensor,
    b_gate: Tensor | None = None,
    b_up: Tensor | None = None,
    *,
    backend: str | None = None,
) -> Tensor:
    """silu(x w_gate^T + b_gate) * (x w_up^T + b_up), with weights [F, H] as in nn.Dense.

    The full gate and up tensors never exist in the forward pass; the backward pass computes them again.
    Float32 parameters beside a 16-bit x, which is how AMP keeps them, are rounded to x's dtype.
    16-bit weights beside a float32 x are read as they are, and the arithmetic is float32.
    """
    absent = placeholder(getattr(x, "dtype", None))
    weights = (_like(w_gate, x), _like(w_up, x))
    biases = (absent if b_gate is None else _like(b_gate, x), absent if b_up is None else _like(b_up, x))
    name = "linear_swiglu_mixed" if _is_mixed(x, w_gate) else "linear_swiglu"
    return launch(name, backend, (b_gate is not None, b_up is not None), x, *weights, *biases)


def _is_mixed(x: Any, weight: Any) -> bool:
    if isinstance(x, Tensor) and isinstance(weight, Tensor):
        return x.dtype == ms.float32 and weight.dtype in (ms.float16, ms.bfloat16)
    return False


def _like(weight: Any, x: Any) -> Any:
    """Anything but a Parameter beside a 16-bit x is left for the operator's check."""
    if isinstance(weight, ms.Parameter) and isinstance(x, Tensor) and x.dtype != ms.float32:
        return narrow(weight, x.dtype)
    return weight


def _built_in_times(a: Tensor, b: Tensor, a_transposed: bool, b_transposed: bool) -> Tensor:
    return ops.MatMul(a_transposed, b_transposed)(a, narrow(b, a.dtype))


def _our_times(a: Tensor, b: Tensor, a_transposed: bool, b_transposed: bool) -> Tensor:
    return launch("matmul", "cpu", (a_transposed, b_transposed), a, b)


def _biased(product: Tensor, bias: Tensor, has_bias: bool) -> Tensor:
    return product + narrow(bias, product.dtype) if has_bias else product


def _zeros_like(x: Tensor) -> Tensor:
    return narrow(ops.zeros_like(widen(x)), x.dtype)


def _make_bprop(backend: str, gate_bias: bool, up_bias: bool) -> Bprop:
    times = _built_in_times if backend == "ascend" else _our_times

    def bprop(
        x: Tensor, w_gate: Tensor, w_up: Tensor, b_gate: Tensor, b_up: Tensor, _y: Tensor, dy: Tensor
    ) -> Any:
        if is_empty(dy):
            return (
                _zeros_like(x),
                _zeros_like(w_gate),
                _zeros_like(w_up),
                _zeros_like(b_gate),
                _zeros_like(b_up),
            )
        dtype = x.dtype if backend == "ascend" else ms.float32  # a CPU has no faster matmul than float32's
        dy = narrow(dy, dtype).reshape(-1, w_gate.shape[0])
        rows = narrow(x, dtype).reshape(dy.shape[0], w_gate.shape[1])
        gate = _biased(times(rows, w_gate, False, True), b_gate, gate_bias)
        up = _biased(times(rows, w_up, False, True), b_up, up_bias)
        dgate, dup = launch("swiglu_grad", backend, (), dy, gate, up)

        dx = None
        if needs_grad(x):
            dx = times(dgate, w_gate, False, False) + times(dup, w_up, False, False)
            dx = narrow(dx.reshape(x.shape), x.dtype)
        dw_gate = narrow(times(dgate, rows, True, False), w_gate.dtype) if needs_grad(w_gate) else None
        dw_up = narrow(times(dup, rows, True, False), w_up.dtype) if needs_grad(w_up) else None
        db_gate = narrow(widen(dgate).sum(0), x.dtype) if gate_bias else no_grad(b_gate)
        db_up = narrow(widen(dup).sum(0), x.dtype) if up_bias else no_grad(b_up)
        return dx, dw_gate, dw_up, db_gate, db_up

    return bprop


def _unfused(
    x: Tensor, w_gate: Tensor, w_up: Tensor, b_gate: Tensor, b_up: Tensor, gate_bias: bool, up_bias: bool
) -> Tensor:
    rows = widen(x).reshape(-1, x.shape[-1])
    gate = _biased(_built_in_times(rows, w_gate, False, True), b_gate, gate_bias)
    y = swiglu.unfused(gate, _biased(_built_in_times(rows, w_up, False, True), b_up, up_bias))
    return narrow(y.reshape(x.shape[:-1] + w_gate.shape[:1]), x.dtype)


_MIXED_FALLBACKS = {
    "emulator": Fallback("the CPU kernel", "cpu"),
    "ascend": Fallback("unfused operators", lambda _backend: _unfused),
}

define("linear_swiglu", _unfused, _make_bprop)
define("linear_swiglu_mixed", _unfused, _make_bprop, fallbacks=_MIXED_FALLBACKS, variant_of="linear_swiglu")
declare_axes(
    linear_swiglu,
    Axes(
        {"x": "...H", "w_gate": "FH", "w_up": "FH", "b_gate": "F", "b_up": "F"},
        ("...F",),
        {"H": "the activation needs the whole of each dot product"},
    ),
)
