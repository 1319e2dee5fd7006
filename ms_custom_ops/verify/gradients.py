"""The gradient of every float input of each public function, in NumPy float64.

Functions take the outputs' gradients as a list, then the kernel's inputs and attributes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import float64
from .float64 import RELATIVE, Array, Expected


def expected(
    name: str, douts: Sequence[Array], inputs: Sequence[Array], attrs: Sequence[Any]
) -> list[Expected]:
    formula: Callable[..., list[Expected]] = globals()[name]
    with np.errstate(all="ignore"):
        return formula(float64.widened(douts), *float64.widened(inputs), *attrs)


def swiglu(douts: list[Array], *rest: Any) -> list[Expected]:
    return float64.swiglu_grad(douts[0], *rest)


def swiglu_packed(douts: list[Array], *rest: Any) -> list[Expected]:
    return float64.swiglu_packed_grad(douts[0], *rest)


def rms_norm(douts: list[Array], *rest: Any) -> list[Expected]:
    return float64.rms_norm_grad(douts[0], *rest)


def add_rms_norm(douts: list[Array], *rest: Any) -> list[Expected]:
    dx, dweight = float64.add_rms_norm_grad(douts[0], douts[1], *rest)
    return [dx, dx, dweight]


def rope(douts: list[Array], *rest: Any) -> list[Expected]:
    xs, (cos, sin, positions, layout, interleaved, lookup, _) = rest[: len(douts)], rest[len(douts) :]
    width, count = cos.shape[-1], np.prod(cos.shape[:-1], dtype=int)
    grads, sums, sizes = [], np.zeros((2, count, width)), np.zeros((2, count, width))
    for x, dy in zip(xs, douts, strict=True):
        grads += float64.rope(dy, cos, sin, positions, layout, interleaved, lookup, backward=True)
        rows = float64.table_rows(x, cos, positions, layout, lookup)
        valid = (rows >= 0) & (rows < count)
        for table, factor in enumerate([x[..., :width], float64.rotate(x[..., :width], interleaved)]):
            terms = (dy[..., :width] * factor)[valid]
            np.add.at(sums[table], rows[valid], terms)
            np.add.at(sizes[table], rows[valid], np.abs(terms))
    return grads + [
        Expected(sums[i].reshape(cos.shape), RELATIVE * sizes[i].reshape(cos.shape)) for i in (0, 1)
    ]


rope_qk = rope


def linear_swiglu(douts: list[Array], x: Array, w_gate: Array, w_up: Array, *rest: Any) -> list[Expected]:
    count = np.prod(x.shape[:-1], dtype=int)
    flat, dy = x.reshape(count, x.shape[-1]), douts[0].reshape(count, len(w_gate))
    gate, up = float64.projections(flat, w_gate, w_up, *rest)
    dgate, dup = float64.swiglu_grad(dy, gate.value, up.value)
    # silu's slope is at most 1.1 and its curvature at most 0.5; they carry the projections' errors.
    gate_error = dgate.bound + np.abs(dy) * (0.5 * np.abs(up.value) * gate.bound + 1.1 * up.bound)
    up_error = dup.bound + np.abs(dy) * 1.1 * gate.bound
    both = np.hstack([dgate.value, dup.value])
    error = np.hstack([gate_error, up_error]) + RELATIVE * np.abs(both)

    weights = np.vstack([w_gate, w_up])
    dx = Expected((both @ weights).reshape(x.shape), (error @ np.abs(weights)).reshape(x.shape))
    sides = list(zip(np.hsplit(both, 2), np.hsplit(error, 2), strict=True))
    dweights = [Expected(value.T @ flat, bound.T @ np.abs(flat)) for value, bound in sides]
    return [dx, *dweights, *[Expected(value.sum(0), bound.sum(0)) for value, bound in sides]]
