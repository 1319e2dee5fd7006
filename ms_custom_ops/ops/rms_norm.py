"""RMSNorm over the last axis, alone or after a residual sum."""

from functools import partial
from typing import Any

from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from ..runtime.axes import Axes, declare_axes
from ..runtime.dispatch import define, launch
from ..runtime.staging import narrow, widen


def rms_norm(
    x: Tensor, weight: Tensor, eps: float = 1e-6, *, offset: float = 0.0, backend: str | None = None
) -> Tensor:
    """x / sqrt(mean(x^2) + eps) * (offset + weight). The weight is float32 or of x's dtype."""
    if offset == 0:
        return launch("rms_norm", backend, (eps,), x, weight)
    return launch("rms_norm_offset", backend, (eps, offset), x, weight)


def add_rms_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    *,
    offset: float = 0.0,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """(rms_norm(x + residual), x + residual) in one pass."""
    if offset == 0:
        return launch("add_rms_norm", backend, (eps,), x, residual, weight)
    return launch("add_rms_norm_offset", backend, (eps, offset), x, residual, weight)


def _make_bprop(kernel: str, backend: str, *attrs: float) -> Bprop:
    def bprop(x: Tensor, weight: Tensor, _y: Tensor, dy: Tensor) -> tuple[Any, ...]:
        dx, dweight = launch(kernel, backend, attrs, dy, x, weight)
        return dx, dweight

    return bprop


def _make_add_bprop(kernel: str, backend: str, *attrs: float) -> Bprop:
    def bprop(x: Tensor, residual: Tensor, weight: Tensor, _out: Any, dout: Any) -> tuple[Any, ...]:
        dx, dweight = launch(kernel, backend, attrs, dout[0], dout[1], x, residual, weight)
        return dx, dx, dweight

    return bprop


def unfused_rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    wide = widen(x)
    return narrow(wide * ops.rsqrt((wide * wide).mean(-1, True) + eps) * widen(weight), x.dtype)


def _unfused_add(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = widen(x) + widen(residual)
    return narrow(unfused_rms_norm(total, weight, eps), x.dtype), narrow(total, x.dtype)


def _unfused_offset(x: Tensor, weight: Tensor, eps: float, offset: float) -> Tensor:
    return unfused_rms_norm(x, widen(weight) + offset, eps)


def _unfused_add_offset(x: Tensor, residual: Tensor, weight: Tensor, eps: float, offset: float) -> Any:
    return _unfused_add(x, residual, widen(weight) + offset, eps)


define("rms_norm", unfused_rms_norm, partial(_make_bprop, "rms_norm_grad"))
define(
    "rms_norm_offset", _unfused_offset, partial(_make_bprop, "rms_norm_offset_grad"), variant_of="rms_norm"
)
define("add_rms_norm", _unfused_add, partial(_make_add_bprop, "add_rms_norm_grad"))
define(
    "add_rms_norm_offset",
    _unfused_add_offset,
    partial(_make_add_bprop, "add_rms_norm_offset_grad"),
    variant_of="add_rms_norm",
)

_ROW = {"C": "a row is normalised by the mean square of all its elements"}
declare_axes(rms_norm, Axes({"x": "...C", "weight": "C"}, ("...C",), _ROW))
declare_axes(add_rms_norm, Axes({"x": "...C", "residual": "...C", "weight": "C"}, ("...C", "...C"), _ROW))
