"""The cross-entropy loss of x @ weight.T."""

import math
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, widened
from . import DTYPES, Call, Kernel, Launch, Row, Spec, Target, expected, normal
from ._llama import random_length
from .cross_entropy import (
    DEFAULTS,
    CrossEntropy,
    cross_entropy,
    cross_entropy_grad,
    random_labels,
    random_options,
)


def logits_of(x: Array, weight: Array, labels: Array, ignore_index: int) -> tuple[Array, Array, Array]:
    """The rows of x that count, their logits, and the most that any logit of a row may be off."""
    rows = np.where((labels == ignore_index)[..., None], 0, x)
    return rows, rows @ weight.T, RELATIVE / 2 * (np.abs(rows) @ np.abs(weight.T)).max(-1, initial=0)


def linear_cross_entropy(x: Array, weight: Array, labels: Array, *options: Any) -> list[Expected]:
    _, logits, error = logits_of(x, weight, labels, options[0])
    losses = cross_entropy(logits, labels, *options)[0]
    return [Expected(losses.value, losses.bound + 2 * np.nan_to_num(error, nan=np.inf))]


def linear_cross_entropy_grad(
    dloss: Array, x: Array, weight: Array, labels: Array, *attrs: Any
) -> list[Expected]:
    *options, frozen = attrs
    rows, logits, error = logits_of(x, weight, labels, options[0])
    _, peak, total = cross_entropy(logits, labels, *options)
    (dlogits,) = cross_entropy_grad(dloss, logits, labels, peak.value, total.value, *options)
    return through_products(dlogits, error, rows, weight, labels == options[0], frozen)


def through_products(
    dlogits: Expected, error: Array, rows: Array, weight: Array, ignored: Array, frozen: bool
) -> list[Expected]:
    """The gradients of x and the weight."""
    # The bound of dlogits is at least RELATIVE of its terms, each of which moves with the logits' error.
    bound = dlogits.bound * (2 + 2 * error[..., None] / RELATIVE)
    dx = Expected(np.where(ignored[..., None], 0, dlogits.value @ weight), bound @ np.abs(weight))
    if frozen:
        return [dx, Expected(np.zeros(1), np.zeros(1))]
    value, bound, rows = (
        a.reshape(math.prod(ignored.shape), a.shape[-1]) for a in (dlogits.value, bound, rows)
    )
    return [dx, Expected(value.T @ rows, bound.T @ np.abs(rows))]


def linear_cross_entropy_sum(x: Array, weight: Array, labels: Array, *attrs: Any) -> list[Expected]:
    *options, frozen, mean = attrs
    share = 1 / max((labels != options[0]).sum(), 1) if mean else 1
    (losses,) = linear_cross_entropy(x, weight, labels, *options)
    total = Expected(losses.value.sum()[None] * share, losses.bound.sum()[None] * share)
    return [
        total,
        *linear_cross_entropy_grad(np.full(labels.shape, share), x, weight, labels, *options, frozen),
    ]


class LinearCrossEntropy(CrossEntropy):
    name = "linear_cross_entropy"
    rounds_products = True

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch:
        _, inputs, attrs = self.launch()
        frozen = self.labels.size % 3 == 1  # either is a launch to test
        if self.reduces:
            mean = self.settings["reduction"] == "mean"
            return Launch("linear_cross_entropy_sum", inputs, (*attrs, frozen, mean))
        return Launch("linear_cross_entropy_grad", [self.dloss(douts), *inputs], (*attrs, frozen))

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        _, inputs, attrs = self.launch()
        return expected("linear_cross_entropy_grad", [self.dloss(widened(douts)), *inputs], (*attrs, False))

    def in_torch(self, *inputs: Any) -> Any:
        x, weight, labels = inputs
        return super().in_torch(x @ weight.to(x.dtype).T, labels)


def linear_cross_entropy_call(
    shape: Sequence[int], vocabulary: int, dtype: str, weight_dtype: str | None = None, **options: Any
) -> Call:
    weight = normal([vocabulary, shape[-1]], weight_dtype or dtype, 1, 2 * max(shape[-1], 1) ** -0.5)
    labels = random_labels(shape[:-1], vocabulary, "int64", (DEFAULTS | options)["ignore_index"])
    return LinearCrossEntropy([normal(shape, dtype, 0), weight, labels], options)


def random_head(random: Random) -> tuple[list[int], int, str, str]:
    """The shape of x, the vocabulary, and the dtypes of x and of the weight."""
    shape = [random_length(random, 20, 97, 450), random_length(random, 20, 300)]
    return shape, max(random_length(random, 40, 289, 1001), 1), random.choice(DTYPES), random.choice(DTYPES)


def _random(random: Random) -> Call:
    return linear_cross_entropy_call(*random_head(random), **random_options(random))


def _row(row: Row) -> Call:
    call = linear_cross_entropy_call([row.tokens, 576], 49152, row.dtype)
    return LinearCrossEntropy([*call.inputs[:2], np.abs(np.asarray(call.inputs[2]))])  # none is ignored


_OPTIONS: dict[str, Any] = {"ignore_index": 1, "label_smoothing": 0.1, "softcap": 5.0, "reduction": "none"}

SPEC = Spec(
    kernels={
        "linear_cross_entropy": Kernel(linear_cross_entropy, summed=(0,)),
        "linear_cross_entropy_grad": Kernel(linear_cross_entropy_grad, summed=(0, 1)),
        "linear_cross_entropy_sum": Kernel(linear_cross_entropy_sum, summed=(0, 1, 2)),
    },
    samples=lambda d: [linear_cross_entropy_call([2, 211, 72], 3001, d)],
    small={
        "linear_cross_entropy": lambda d, n: linear_cross_entropy_call([2, n, 24], 37, d),
        "linear_cross_entropy_options": lambda d, n: linear_cross_entropy_call(
            [n, 24], 37, d, "float32", **_OPTIONS
        ),
    },
    unusual=lambda: [linear_cross_entropy_call([5], 3, "float32", reduction="sum")],
    large={"linear_cross_entropy": lambda d, n: linear_cross_entropy_call([n, 72], 1500, d)},
    random=_random,
    rows=[
        Row(
            _row,
            "linear_cross_entropy",
            "SmolLM2",
            4096,
            backward=True,
            peers=("compile",),
            default=True,
            studies=("memory",),
        )
    ],
    targets=[Target("linear_cross_entropy over torch.compile, fwd+bwd", 1, "compile")],
    memory_targets=[Target("linear_cross_entropy's memory over torch.compile's", 0.2, "compile")],
)
