"""A softmax in parts, which the losses and `log_probs` launch. No public function is one of these kernels."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import FORMATS, RELATIVE, Array, Expected
from . import DTYPES, Call, Kernel, Launch, Profiled, Spec, Tensor, expected, normal
from ._llama import random_shape
from .cross_entropy import CAP_ERROR, FLUSHED, cross_entropy_grad, random_labels, soft_capped, uncounted

ROWS = 4  # of a part
ROUNDING = 2.0**-23  # of a logit that is divided by the temperature


def times_exponent(weights: Array, exponents: Array) -> Array:
    """A probability of 0 makes a term 0, though its logarithm is -inf."""
    return np.where(weights == 0, 0, weights * exponents)


def _scaled(logits: Array, softcap: float, temperature: float) -> tuple[Array, Array]:
    """The logits as the softmax takes them, and the most that any of a row may be off."""
    z = soft_capped(logits, softcap) / (temperature or 1)
    size = np.abs(z).max(-1, initial=0, where=np.isfinite(z)) * (temperature not in (0, 1))
    return z, CAP_ERROR * softcap + ROUNDING * size


def softmax_part(logits: Array, labels: Array, *attrs: Any) -> list[Expected]:
    ignore_index, smoothing, softcap, temperature, start, vocabulary = attrs
    (z, error), width = _scaled(logits, softcap, temperature), logits.shape[-1]
    peak = z.max(-1, initial=-FORMATS["float32"][2])
    shifted = z - peak[..., None]
    total = np.exp(shifted).sum(-1)
    at_label = np.where(labels[..., None] == start + np.arange(width), z, 0).sum(-1)
    extra = extra_bound = np.zeros(labels.shape)
    if temperature:
        extra = times_exponent(np.exp(shifted), shifted).sum(-1)
        extra_bound = (total - extra) * (2 * RELATIVE + 2 * error)
    elif smoothing:
        extra = z.sum(-1) / max(vocabulary or width, 1)
        extra_bound = RELATIVE * np.abs(z).sum(-1) / max(vocabulary or width, 1) + error

    skipped, fill = uncounted(labels, vocabulary or width, ignore_index)
    rows: list[tuple[Any, Any, Any]] = [
        (np.where(np.isnan(total), np.nan, peak), error, 0),
        (total, total * (RELATIVE + 2 * error), float(start == 0)),
        (at_label, error, fill),
        (extra, extra_bound, fill),
    ]
    values = np.stack([np.where(skipped, other, value) for value, _, other in rows])
    return [Expected(values, np.stack([np.where(skipped, 0, bound) for _, bound, _ in rows]))]


def softmax_join(parts: Array, smoothing: float, with_entropy: bool) -> list[Expected]:
    peaks, totals, at_labels, extras = (parts[row::ROWS] for row in range(ROWS))
    peak = peaks.max(0)
    factors = np.exp(peaks - peak)
    total = (factors * totals).sum(0)
    loss = np.log(total)
    entropy = (
        loss - (factors * (extras + totals * (peaks - peak))).sum(0) / total if with_entropy else 0 * peak
    )
    if smoothing < 1:
        loss = loss + (1 - smoothing) * (peak - at_labels.sum(0))
    if smoothing > 0:
        loss = loss + smoothing * (peak - extras.sum(0))
    return [
        Expected(loss, RELATIVE * (1 + np.abs(loss) + smoothing * np.abs(extras).sum(0))),
        Expected(entropy, RELATIVE * (1 + entropy)),
        Expected(peak, 0 * peak),
        Expected(total, RELATIVE * total),
    ]


def softmax_part_grad(
    dloss: Array,
    dentropy: Array,
    logits: Array,
    labels: Array,
    entropy: Array,
    peak: Array,
    total: Array,
    *attrs: Any,
) -> list[Expected]:
    ignore_index, smoothing, softcap, temperature, start, vocabulary = attrs
    if not temperature:
        options = (ignore_index, smoothing, softcap, start, vocabulary)
        return cross_entropy_grad(dloss, logits, labels, peak, total, *options)
    (z, error), width = _scaled(logits, 0, temperature), logits.shape[-1]
    skipped, fill = uncounted(labels, vocabulary or width, ignore_index)
    dloss, dentropy, labels, entropy, peak, total, error, skipped, fill = (
        x[..., None] for x in (dloss, dentropy, labels, entropy, peak, total, error, skipped, fill)
    )
    log_p, target = z - peak - np.log(total), labels == start + np.arange(width)
    p = np.exp(log_p)
    value = dloss * (p - target) - dentropy * times_exponent(p, log_p + entropy)
    size = np.abs(dloss) * (p + target) + np.abs(dentropy) * times_exponent(p, 1 + entropy - log_p)
    # Rounding the exponent costs a share of the result that grows with it.
    share = RELATIVE + 2 * error + ROUNDING * np.minimum(np.abs(z - peak), 128)
    bound = size * share + FLUSHED * (np.abs(dloss) + 64 * np.abs(dentropy))
    return [Expected(np.where(skipped, fill, value / temperature), np.where(skipped, 0, bound / temperature))]


class Part(Call):
    """The middle one of three equal parts, or the whole. The options are the kernel's attributes."""

    name = "softmax_part"
    returns = ("float32",)

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch:
        """As if the other parts had the same logits."""
        _, inputs, attrs = self.launch()
        parts = np.concatenate(outputs * (3 if self.options["start"] else 1))
        joined = expected("softmax_join", [parts], (0.0, self.options["temperature"] > 0))
        known = [np.asarray(each.value, np.float32) for each in joined[1:]]
        return Launch("softmax_part_grad", [douts[0][0], douts[0][1], *inputs, *known], attrs)


class Join(Call):
    name = "softmax_join"
    returns = ("float32",) * 4
    differentiable = False


def part_call(shape: Sequence[int], dtype: str, whole: bool = False, **options: Any) -> Part:
    start, vocabulary = (0, 0) if whole else (shape[-1], 3 * shape[-1])
    attrs: dict[str, Any] = {"ignore_index": -100, "label_smoothing": 0.0, "softcap": 0.0, "temperature": 0.0}
    labels = random_labels(shape[:-1], vocabulary or shape[-1])
    return Part(
        [normal(shape, dtype, 0, 4), labels], attrs | options | {"start": start, "vocabulary": vocabulary}
    )


def join_call(shape: Sequence[int], count: int, **options: Any) -> Join:
    """Of `count` parts, which together have logits of that shape."""
    call = part_call([*shape[:-1], shape[-1] * count], "float32", whole=True, **options)
    (logits, labels), attrs = call.inputs, call.launch().attrs[:4]
    parts = [
        expected("softmax_part", [part, np.asarray(labels)], (*attrs, i * shape[-1], count * shape[-1]))[
            0
        ].value
        for i, part in enumerate(np.split(np.asarray(logits), count, -1))
    ]
    return Join(
        [np.concatenate(parts).astype(np.float32)],
        {"label_smoothing": attrs[1], "with_entropy": attrs[3] > 0},
    )


_OPTIONS: list[dict[str, Any]] = [
    {},
    {"label_smoothing": 0.1, "softcap": 30.0},
    {"label_smoothing": 1.0, "ignore_index": 3},
    {"temperature": 1.0},
    {"temperature": 0.7},
]


def _random(random: Random) -> Call:
    options = random.choice(_OPTIONS)
    if random.randint(0, 3) == 0:
        return join_call(
            [random.choice([0, 1, 7, 256, 700]), random.randint(1, 9)], random.randint(1, 9), **options
        )
    return part_call(random_shape(random), random.choice(DTYPES), random.choice([False, True]), **options)


def part_launches(logits: Tensor, temperature: float = 0.0) -> list[Launch]:
    tokens = logits.shape[:-1]
    labels = np.array(np.random.default_rng(0).integers(0, logits.shape[-1], tokens), np.int32)
    return [
        Launch("softmax_part", [logits, Tensor(tokens, "int32", labels)], [-100, 0.0, 0.0, temperature, 0, 0])
    ]


def part_grad_launches(logits: Tensor, temperature: float = 0.0) -> list[Launch]:
    ((_, inputs, attrs),), per_token = (
        part_launches(logits, temperature),
        Tensor(logits.shape[:-1], "float32"),
    )
    return [Launch("softmax_part_grad", [*[per_token] * 2, *inputs, *[per_token] * 3], attrs)]


def _join_launches(x: Tensor) -> list[Launch]:
    """The shape is that of the tokens, and then the number of parts."""
    return [Launch("softmax_join", [Tensor((ROWS * x.shape[-1], *x.shape[:-1]), "float32")], [0.0, True])]


SPEC = Spec(
    kernels={
        "softmax_part": Kernel(softmax_part),
        "softmax_join": Kernel(softmax_join),
        "softmax_part_grad": Kernel(softmax_part_grad),
    },
    large={
        "softmax_part": lambda d, n: part_call([n, 6001], d, temperature=0.7),
        "softmax_join": lambda _, n: join_call([2, 20 * n, 5], 3, temperature=0.7),
    },
    random=_random,
    profiled={
        "softmax_part": Profiled(part_launches),
        "softmax_join": Profiled(_join_launches),
        "softmax_part_grad": Profiled(part_grad_launches),
    },
)
