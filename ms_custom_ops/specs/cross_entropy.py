"""The cross-entropy loss."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import FORMATS, RELATIVE, Array, Expected
from . import DTYPES, Call, Kernel, Launch, Modelled, Option, Profiled, Row, Spec, Tensor, expected, normal
from ._llama import MODELS, Model, random_shape

CAP_ERROR = 5e-7  # of a capped logit, as a share of the cap
FLUSHED = 2.0**-63  # smaller probabilities may count as zero
DEFAULTS: dict[str, Any] = {
    "ignore_index": -100,
    "label_smoothing": 0.0,
    "softcap": None,
    "reduction": "mean",
}


def soft_capped(logits: Array, softcap: float) -> Array:
    return softcap * np.tanh(logits / softcap) if softcap else logits


def _targets(labels: Array, columns: Array, vocabulary: int, smoothing: float) -> Array:
    return (1 - smoothing) * (labels[..., None] == columns) + smoothing / max(vocabulary, 1)


def uncounted(labels: Array, vocabulary: int, ignore_index: int) -> tuple[Array, Array]:
    """Which tokens do not count, and their losses and gradients."""
    ignored = labels == ignore_index
    return ignored | (labels < 0) | (labels >= vocabulary), np.where(ignored, 0, np.nan)


def cross_entropy(
    logits: Array, labels: Array, ignore_index: int, smoothing: float, softcap: float
) -> list[Expected]:
    z, vocabulary = soft_capped(logits, softcap), logits.shape[-1]
    peak = z.max(-1, initial=-FORMATS["float32"][2])
    total = np.exp(z - peak[..., None]).sum(-1)
    targets = _targets(labels, np.arange(vocabulary), vocabulary, smoothing)
    loss = np.log(total) + np.where(targets > 0, targets * (peak[..., None] - z), 0).sum(-1)
    size = 1 + np.abs(loss) + (smoothing * np.abs(z).sum(-1) / max(vocabulary, 1) if smoothing else 0)

    skipped, fill = uncounted(labels, vocabulary, ignore_index)
    error = CAP_ERROR * softcap
    parts: list[tuple[Any, Any, Any]] = [
        (loss, RELATIVE * size + 2 * error, fill),
        (np.where(np.isnan(total), np.nan, peak), error, 0),
        (total, total * (RELATIVE + 2 * error), 1),
    ]
    return [Expected(np.where(skipped, other, x), np.where(skipped, 0, bound)) for x, bound, other in parts]


def cross_entropy_grad(
    dloss: Array,
    logits: Array,
    labels: Array,
    peak: Array,
    total: Array,
    ignore_index: int,
    smoothing: float,
    softcap: float,
    start: int = 0,
    vocabulary: int = 0,
) -> list[Expected]:
    """With `vocabulary`, of the part of it that begins at `start`."""
    z, vocabulary = soft_capped(logits, softcap), vocabulary or logits.shape[-1]
    shifted = z - peak[..., None]
    targets = _targets(labels, start + np.arange(logits.shape[-1]), vocabulary, smoothing)
    softmax = np.exp(shifted) / total[..., None]
    # Rounding the exponent costs a share of the result that grows with it.
    share = RELATIVE + 2 * CAP_ERROR * softcap + 2.0**-23 * np.minimum(np.abs(shifted), 128)
    value, bound = softmax - targets, softmax * share + RELATIVE * targets + FLUSHED
    if softcap:
        slope = np.cosh(logits / softcap) ** -2
        value, bound = value * slope, bound * slope + RELATIVE * np.abs(value)
    skipped, fill = (x[..., None] for x in uncounted(labels, vocabulary, ignore_index))
    scale = dloss[..., None]
    return [Expected(np.where(skipped, fill, value * scale), np.where(skipped, 0, bound * np.abs(scale)))]


class CrossEntropy(Call):
    """A base for other losses too: the labels are the last input, and the kernel's first output is reduced."""

    name = "cross_entropy"
    returns = ("float32",)

    @property
    def settings(self) -> dict[str, Any]:
        return DEFAULTS | self.options

    @property
    def reduces(self) -> bool:
        return self.settings["reduction"] != "none"

    @property
    def labels(self) -> Array:
        return np.asarray(self.inputs[-1])

    @property
    def divisor(self) -> int:
        counted = int((self.labels != self.settings["ignore_index"]).sum())
        return max(counted, 1) if self.settings["reduction"] == "mean" else 1

    def dloss(self, douts: list[Array]) -> Array:
        """For each token."""
        return np.full(self.labels.shape, douts[0] / self.divisor, douts[0].dtype)

    def launch(self) -> Launch:
        ignore_index, smoothing, softcap, _ = self.settings.values()
        return Launch(self.name, self.inputs, (ignore_index, smoothing, softcap or 0.0))

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch | None:
        _, inputs, attrs = self.launch()
        return Launch("cross_entropy_grad", [self.dloss(douts), *inputs, *outputs[1:]], attrs)

    def result_shapes(self) -> list[Sequence[int]]:
        return [() if self.reduces else self.labels.shape]

    def expected(self) -> list[Expected]:
        losses = expected(*self.launch())[0]
        if not self.reduces:
            return [losses]
        bound = losses.bound + RELATIVE * np.abs(losses.value)
        return [Expected(np.asarray(losses.value.sum() / self.divisor), bound.sum() / self.divisor)]

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        logits, labels = inputs
        ignore_index, smoothing, softcap, reduction = self.settings.values()
        z = logits.to(torch.promote_types(logits.dtype, torch.float32))  # as transformers does
        z = softcap * torch.tanh(z / softcap) if softcap else z
        losses = torch.nn.functional.cross_entropy(
            z.reshape(-1, z.shape[-1]),
            labels.reshape(-1).long(),
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=smoothing,
        )
        return losses if self.reduces else losses.reshape(labels.shape)


def random_labels(
    shape: Sequence[int], vocabulary: int, dtype: str = "int32", ignore_index: int = -100
) -> Array:
    """Every fourth, from the third on, is ignored."""
    labels = np.array(np.random.default_rng(6).integers(0, max(vocabulary, 1), shape), dtype)
    labels.flat[2::4] = ignore_index
    return labels


def cross_entropy_call(shape: Sequence[int], dtype: str, label_dtype: str = "int32", **options: Any) -> Call:
    labels = random_labels(shape[:-1], shape[-1], label_dtype, (DEFAULTS | options)["ignore_index"])
    return CrossEntropy([normal(shape, dtype, 0, 4), labels], options)


def random_options(random: Random) -> dict[str, Any]:
    return {
        "ignore_index": random.choice([-100, 0, 3]),
        "label_smoothing": random.choice([0.0, 0.1, 1.0]),
        "softcap": random.choice([None, 2.0, 30.0]),
        "reduction": random.choice(["none", "mean"]),
    }


def _random(random: Random) -> Call:
    dtypes = random.choice(DTYPES), random.choice(["int32", "int64"])
    return cross_entropy_call(random_shape(random), *dtypes, **random_options(random))


def _row(row: Row) -> Call:
    vocabulary = MODELS[row.model].vocabulary
    labels = (
        np.arange(row.tokens, dtype=np.int32) * 997 % vocabulary
    )  # none is ignored, which would save work
    return CrossEntropy([normal([row.tokens, vocabulary], row.dtype, 0), labels])


def _launches(x: Tensor, smoothed: bool, capped: bool) -> list[Launch]:
    tokens = x.shape[:-1]
    labels = np.array(np.random.default_rng(0).integers(0, x.shape[-1], tokens), np.int32)
    return [
        Launch("cross_entropy", [x, Tensor(tokens, "int32", labels)], [-100, 0.1 * smoothed, 30.0 * capped])
    ]


def _grad_launches(x: Tensor, **options: bool) -> list[Launch]:
    ((_, inputs, attrs),), per_token = _launches(x, **options), Tensor(x.shape[:-1], "float32")
    return [Launch("cross_entropy_grad", [per_token, *inputs, per_token, per_token], attrs)]


def _modelled(model: Model, tokens: int) -> Iterator[Modelled]:
    for name in ("cross_entropy", "cross_entropy_grad"):
        yield Modelled(name, (tokens, model.vocabulary), share=0.8 if model.vocabulary > 10**5 else 0.7)


_OPTIONS = [Option("smoothed", "with label smoothing"), Option("capped", "with a soft cap")]
_ALL_OPTIONS: dict[str, Any] = {"ignore_index": 1, "label_smoothing": 0.1, "softcap": 5.0}
_PEERS = ("unfused", "torch", "compile")

SPEC = Spec(
    kernels={"cross_entropy": Kernel(cross_entropy), "cross_entropy_grad": Kernel(cross_entropy_grad)},
    samples=lambda d: [cross_entropy_call([2, 7, 30011], d, label_smoothing=0.1, softcap=30.0)],
    small={
        "cross_entropy": lambda d, n: cross_entropy_call([2, n, 92], d),
        "cross_entropy_options": lambda d, n: cross_entropy_call(
            [n, 37], d, "int64", **_ALL_OPTIONS, reduction="none"
        ),
    },
    unusual=lambda: [
        cross_entropy_call([5], "float32"),
        cross_entropy_call([4, 1], "float32", reduction="sum"),
    ],
    large={
        "cross_entropy": lambda d, n: cross_entropy_call([n, 6001], d),
        "cross_entropy_options": lambda d, n: cross_entropy_call(
            [n, 5120], d, **_ALL_OPTIONS, reduction="none"
        ),
    },
    random=_random,
    streams=True,
    rows=[
        Row(_row, "cross_entropy", dtype=d, backward=both, peers=_PEERS, default=both and d == "float32")
        for d in DTYPES
        for both in (False, True)
    ],
    profiled={
        "cross_entropy": Profiled(_launches, _OPTIONS),
        "cross_entropy_grad": Profiled(_grad_launches, _OPTIONS),
    },
    modelled=_modelled,
)
