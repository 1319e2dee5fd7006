"""Each kernel's formula in NumPy float64, with the error that the kernel may make.

Functions have the kernels' names, and take their inputs, then their attributes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray

RELATIVE = 2e-6  # of the formula's largest term; for a sum along an axis, of the terms' total size
UNDERFLOW = 2.0**-126  # float32 intermediates below this may count as zero

# The unit in the last place that a result may add to its bound, the smallest normal number, the largest.
FORMATS = {
    "float32": (0.0, 2.0**-126, 2.0**128 - 2.0**104),
    "float16": (2.0**-10, 2.0**-14, 65504.0),
    "bfloat16": (2.0**-7, 2.0**-126, 2.0**128 - 2.0**120),
}


@dataclass(frozen=True)
class Expected:
    value: Array
    bound: Array  # before the result is rounded to 16 bits

    def excess(self, actual: Array) -> float:
        """The largest error as a share of its bound, so up to 1 is right. Non-finite values must match."""
        if actual.shape != self.value.shape:
            return float("inf")
        with np.errstate(all="ignore"):
            allowed, largest = self.bound + UNDERFLOW, np.inf
            if actual.dtype.name in FORMATS:
                unit, smallest, largest = FORMATS[actual.dtype.name]
                allowed = allowed + unit * 2.0 ** np.floor(np.log2(np.maximum(np.abs(self.value), smallest)))
            got = actual.astype(np.float64)
            overflowed = np.isinf(got) & (np.sign(got) * self.value + allowed > largest)
            share = np.where(overflowed, 0, np.abs(got - self.value) / allowed)
            share = np.where(np.isfinite(self.value), share, np.where(np.isfinite(got), np.inf, 0))
        return float(np.nan_to_num(share, nan=np.inf, posinf=np.inf).max(initial=0))


def expected(name: str, inputs: Sequence[Array], attrs: Sequence[Any] = ()) -> list[Expected]:
    formula: Callable[..., list[Expected]] = globals()[name]
    with np.errstate(all="ignore"):
        return formula(*widened(inputs), *attrs)


def widened(arrays: Sequence[Array]) -> list[Array]:
    return [x if x.dtype.kind == "i" else x.astype(np.float64) for x in arrays]


def _terms(*terms: Array) -> Expected:
    return Expected(np.asarray(sum(terms)), RELATIVE * np.max(np.abs(np.broadcast_arrays(*terms)), axis=0))


def _through_sigmoid(result: Expected, gate: Array, *factors: Array) -> Expected:
    """Allow for a sigmoid, or a partial product, that underflows before the other factors multiply it."""
    scale = np.prod([np.clip(np.abs(gate), 1, 128), *[np.maximum(np.abs(x), 1) for x in factors]], axis=0)
    return Expected(result.value, result.bound + UNDERFLOW * scale)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def swiglu(gate: Array, up: Array) -> list[Expected]:
    return [_through_sigmoid(_terms(gate * _sigmoid(gate) * up), gate, up)]


def swiglu_grad(dy: Array, gate: Array, up: Array) -> list[Expected]:
    s = _sigmoid(gate)
    dgate = _terms(dy * up * s, dy * up * s * gate * _sigmoid(-gate))
    return [_through_sigmoid(dgate, gate, up, dy), *swiglu(gate, dy)]


def _unpack(x: Array, interleaved: bool) -> list[Array]:
    return [x[..., 0::2], x[..., 1::2]] if interleaved else np.split(x, 2, axis=-1)


def _pack(a: Array, b: Array, interleaved: bool) -> Array:
    return np.stack([a, b], -1 if interleaved else -2).reshape(*a.shape[:-1], 2 * a.shape[-1])


def swiglu_packed(x: Array, interleaved: bool) -> list[Expected]:
    return swiglu(*_unpack(x, interleaved))


def swiglu_packed_grad(dy: Array, x: Array, interleaved: bool) -> list[Expected]:
    a, b = swiglu_grad(dy, *_unpack(x, interleaved))
    return [Expected(_pack(a.value, b.value, interleaved), _pack(a.bound, b.bound, interleaved))]


def rotate(x: Array, interleaved: bool) -> Array:
    a, b = _unpack(x, interleaved)
    return _pack(-b, a, interleaved)


def table_rows(x: Array, cos: Array, positions: Array, layout: int, lookup: bool) -> Array:
    """The row of the flattened table for each head of x."""
    rows = positions if lookup else np.arange(np.prod(cos.shape[:-1], dtype=int)).reshape(cos.shape[:-1])
    if rows.ndim != x.ndim - 1:
        rows = np.atleast_2d(rows)
        rows = [rows[:, :, None], rows[:, None, :], rows.T[:, :, None], rows.T][layout]
    return np.broadcast_to(rows, x.shape[:-1])


def rope(
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array,
    layout: int,
    interleaved: bool,
    lookup: bool,
    backward: bool,
) -> list[Expected]:
    width, count = cos.shape[-1], np.prod(cos.shape[:-1], dtype=int)
    rows = table_rows(x, cos, positions, layout, lookup)
    valid = (rows >= 0) & (rows < count)
    spare = np.zeros((1, width))
    c, s = (np.vstack([t.reshape(count, width), spare])[np.where(valid, rows, count)] for t in (cos, sin))
    turned, rest = x[..., :width], x[..., width:]
    y = _terms(turned * c, -rotate(turned * s, interleaved) if backward else rotate(turned, interleaved) * s)
    value = np.where(valid[..., None], np.concatenate([y.value, rest], -1), np.nan)
    return [Expected(value, np.concatenate([y.bound, np.zeros_like(rest)], -1))]


def rope_qk(q: Array, k: Array, *rest: Any) -> list[Expected]:
    return rope(q, *rest) + rope(k, *rest)


def _scale(x: Array, eps: float) -> Array:
    return 1 / np.sqrt((x * x).sum(-1, keepdims=True) / x.shape[-1] + eps)


def rms_norm(x: Array, weight: Array, eps: float) -> list[Expected]:
    return [_terms(x * _scale(x, eps) * weight)]


def add_rms_norm(x: Array, residual: Array, weight: Array, eps: float) -> list[Expected]:
    return [*rms_norm(x + residual, weight, eps), _terms(x, residual)]


def add_rms_norm_grad(
    dy: Array, dsum: Array, x: Array, residual: Array, weight: Array, eps: float
) -> list[Expected]:
    scale = _scale(x + residual, eps)
    normed, rows = (x + residual) * scale, tuple(range(x.ndim - 1))
    products = dy * weight * normed / x.shape[-1]
    direct = _terms(scale * dy * weight, dsum)
    through_scale = scale * normed * products.sum(-1, keepdims=True)
    its_bound = RELATIVE * np.abs(scale * normed) * np.abs(products).sum(-1, keepdims=True)
    return [
        Expected(direct.value - through_scale, np.maximum(direct.bound, its_bound)),
        Expected((dy * normed).sum(rows), RELATIVE * np.abs(dy * normed).sum(rows)),
    ]


def rms_norm_grad(dy: Array, x: Array, weight: Array, eps: float) -> list[Expected]:
    return add_rms_norm_grad(dy, np.zeros_like(x), x, np.zeros_like(x), weight, eps)


def swiglu_quant(gate: Array, up: Array, smooth: Array, smoothed: bool) -> list[Expected]:
    y = swiglu(gate, up)[0].value * (smooth if smoothed else 1)
    scale = np.abs(y).max(-1, initial=0) / 127
    steps = np.nan_to_num(y / scale[..., None]) * np.isfinite(scale[..., None])
    return [Expected(steps, 0.5 + 2 * RELATIVE * np.abs(steps)), _terms(scale)]


def projections(
    x: Array, w_gate: Array, w_up: Array, b_gate: Array, b_up: Array, gate_bias: bool, up_bias: bool
) -> list[Expected]:
    def project(weight: Array, bias: Array | float) -> Expected:
        return Expected(x @ weight.T + bias, RELATIVE * (np.abs(x) @ np.abs(weight.T) + np.abs(bias)))

    return [project(w_gate, b_gate if gate_bias else 0), project(w_up, b_up if up_bias else 0)]


def linear_swiglu(*args: Any) -> list[Expected]:
    gate, up = projections(*args)
    (y,) = swiglu(gate.value, up.value)
    dgate, dup = swiglu_grad(np.ones_like(y.value), gate.value, up.value)
    # The projections' errors reach y through its slopes, and its curvature where a slope is 0.
    slope = np.abs(dgate.value) + gate.bound * np.abs(up.value)
    return [Expected(y.value, y.bound + slope * gate.bound + np.abs(dup.value) * up.bound)]
