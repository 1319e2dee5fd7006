"""SwiGLU, quantised to INT8 row by row."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from ..runtime.axes import Axes, declare_axes
from ..runtime.dispatch import define, launch
from ..runtime.staging import placeholder, widen
from . import swiglu


def swiglu_quant(
    gate: Tensor, up: Tensor, smooth: Tensor | None = None, *, backend: str | None = None
) -> tuple[Tensor, Tensor]:
    """(q, scale), with y = silu(gate) * up * smooth about q * scale. For inference only.

    Each row has scale = max|y| / 127, in float32, and q = y / scale rounded to nearest even, in int8.
    """
    factors = placeholder(ms.float32) if smooth is None else smooth
    return launch("swiglu_quant", backend, (smooth is not None,), gate, up, factors)


@ops.constexpr(reuse_result=False)
def _refuse_gradient() -> Any:
    raise RuntimeError("swiglu_quant is for inference and has no gradient: train with swiglu")


def _make_bprop(_backend: str, _smoothed: bool) -> Bprop:
    def bprop(_gate: Tensor, _up: Tensor, _smooth: Tensor, _out: Any, _dout: Any) -> Any:
        return _refuse_gradient()

    return bprop


def _refuse(_gradient: Tensor) -> Any:
    return _refuse_gradient()


_without_gradient = ops.InsertGradientOf(_refuse)


def _unfused(gate: Tensor, up: Tensor, smooth: Tensor, smoothed: bool) -> tuple[Tensor, Tensor]:
    y = swiglu.unfused(widen(gate), up)
    y = _without_gradient(y * widen(smooth) if smoothed else y)
    spoilt = ops.isnan(y).any(-1)  # the maximum may drop a NaN
    scale = ops.masked_fill(ops.amax(ops.abs(y), -1), spoilt, float("nan")) / 127
    steps = ops.round(y / ops.expand_dims(scale, -1))
    steps = ops.select(ops.isfinite(steps), steps, ops.zeros_like(steps))
    return ops.cast(ops.clamp(steps, -127, 127), ms.int8), scale


define("swiglu_quant", _unfused, _make_bprop)
declare_axes(
    swiglu_quant,
    Axes(
        {"gate": "...F", "up": "...F", "smooth": "F"},
        ("...F", "..."),
        {"F": "a row has one scale, from its largest element"},
    ),
)
