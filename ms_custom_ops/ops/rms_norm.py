"""RMSNorm over the last axis, alone or after a residual sum."""

from typing import Any

from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from .axes import Axes, declare_axes
from .dispatch import define, launch
from .staging import narrow, widen


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6, *, backend: str | None = None) -> Tensor:
    """x / sqrt(mean(x^2) + eps) * weight. The weight is float32 or of x's dtype."""
    return launch("rms_norm", backend, (eps,), x, weight)


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6, *, backend: str | None = None
) -> tuple[Tensor, Tensor]:
    """(rms_norm(x + residual), x + residual) in one pass."""
    return launch("add_rms_norm", backend, (eps,), x, residual, weight)


def _make_bprop(backend: str, eps: float) -> Bprop:
    def bprop(x: Tensor, weight: Tensor, _y: Tensor, dy: Tensor) -> tuple[Any, ...]:
        dx, dweight = launch("rms_norm_grad", backend, (eps,), dy, x, weight)
        return dx, dweight

    return bprop


def _make_add_bprop(backend: str, eps: float) -> Bprop:
    def bprop(x: Tensor, residual: Tensor, weight: Tensor, _out: Any, dout: Any) -> tuple[Any, ...]:
        dx, dweight = launch("add_rms_norm_grad", backend, (eps,), dout[0], dout[1], x, residual, weight)
        return dx, dx, dweight

    return bprop


def _unfused(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    wide = widen(x)
    return narrow(wide * ops.rsqrt((wide * wide).mean(-1, True) + eps) * widen(weight), x.dtype)


def _unfused_add(x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    total = widen(x) + widen(residual)
    return narrow(_unfused(total, weight, eps), x.dtype), narrow(total, x.dtype)


define("rms_norm", _unfused, _make_bprop)
define("add_rms_norm", _unfused_add, _make_add_bprop)

_ROW = {"C": "a row is normalised by the mean square of all its elements"}
declare_axes(rms_norm, Axes({"x": "...C", "weight": "C"}, ("...C",), _ROW))
declare_axes(add_rms_norm, Axes({"x": "...C", "residual": "...C", "weight": "C"}, ("...C", "...C"), _ROW))
