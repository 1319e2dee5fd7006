"""The kernels of `mco.AdamW`. The tensors of a list have one dtype."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..runtime.dispatch import define, launch
from ..runtime.lists import Tensors
from ..runtime.staging import is_empty, narrow, widen


def sum_of_squares(tensors: Tensors, backend: str | None) -> Tensor:
    """Of all their elements, in float32."""
    return launch("sum_of_squares", backend, (len(tensors),), *tensors)


def adam_w(
    scalars: Tensors,
    weights: Tensors,
    gradients: Tensors,
    moment1: Tensors,
    moment2: Tensors,
    masters: Tensors,
    options: tuple[float, ...],
    advance: bool,
    backend: str | None,
) -> Tensor:
    """Updates in place, and returns the norm. A step's last call has `advance`, and adds one to the count.

    `scalars` are the sum of squares, the step count, the rate and the decay. `options` are 1 - beta1,
    1 - beta2, eps, and the largest norm or 0. `masters` is empty, or has a float32 copy of each weight, which
    counts wherever the weight is its rounding.
    """
    tensors = scalars + weights + gradients + moment1 + moment2 + masters
    name = "apply_mixed_adam_w" if len(masters) else "apply_adam_w"
    return launch(name, backend, (len(weights), *options, advance), *tensors)


def _unfused_squares(arguments: tuple[Any, ...]) -> Tensor:
    """Row by row: one float32 sum over a whole embedding would lose its small terms."""
    total = ops.zeros((), ms.float32)
    for x in arguments[:-1]:
        if not is_empty(x):
            total = total + ops.square(widen(x)).sum(-1).sum()
    return total


def _bias_correction(gain: float, step: Tensor) -> Tensor:
    return -ops.expm1(ops.cast(step, ms.float32).reshape(()) * ops.log1p(Tensor(-gain, ms.float32)))


def _unfused(arguments: tuple[Any, ...]) -> Tensor:
    squares, steps_taken, rate, decay = arguments[:4]
    count, gain1, gain2, eps, max_norm, advance = arguments[-6:]
    has_masters = len(arguments) > 4 + 4 * count + 6
    norm, rate, decay = ops.sqrt(squares.reshape(())), rate.reshape(()), decay.reshape(())
    finite = ops.isfinite(norm)
    step = steps_taken + ops.cast(finite, ms.int32)
    clip = ops.minimum(max_norm / (norm + 1e-6), 1.0) if max_norm > 0 else 1.0
    stride, root = rate / _bias_correction(gain1, step), ops.sqrt(_bias_correction(gain2, step))
    for index in range(4, 4 + count):
        weight, gradient, moment1, moment2 = arguments[index : 4 + 4 * count : count]
        if not is_empty(weight):
            w, g = widen(weight), widen(gradient) * clip
            master = arguments[index + 4 * count] if has_masters else None
            start = ops.select(widen(narrow(master, weight.dtype)) == w, master, w) if has_masters else w
            m, v = moment1 - gain1 * moment1 + gain1 * g, moment2 - gain2 * moment2 + gain2 * g * g
            moved = start - (rate * decay * start + stride * m / (ops.sqrt(v) / root + eps))
            ops.assign(weight, narrow(ops.select(finite, moved, w), weight.dtype))
            if has_masters:
                ops.assign(master, ops.select(finite, moved, master))
            ops.assign(moment1, ops.select(finite, m, moment1))
            ops.assign(moment2, ops.select(finite, v, moment2))
    if advance:
        ops.assign(steps_taken, step)
    return norm


define("sum_of_squares", _unfused_squares)
define("apply_adam_w", _unfused)
define("apply_mixed_adam_w", _unfused)
