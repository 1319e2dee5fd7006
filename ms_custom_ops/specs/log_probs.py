"""The labels' log-probabilities under x @ weight.T, and the entropy."""

import functools
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, widened
from . import Call, Kernel, Launch, Modelled, Profiled, Row, Spec, Target, expected
from ._llama import Model
from .cross_entropy import uncounted
from .linear_cross_entropy import linear_cross_entropy_call, logits_of, random_head, through_products
from .softmax_part import part_grad_launches, part_launches, softmax_part_grad, times_exponent


def _log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def log_probs(
    x: Array, weight: Array, labels: Array, ignore_index: int, temperature: float, _frozen: bool
) -> list[Expected]:
    _, logits, error = logits_of(x, weight, labels, ignore_index)
    log_p, error = _log_softmax(logits / temperature), np.nan_to_num(error, nan=np.inf) / temperature
    at_label = np.where(labels[..., None] == np.arange(len(weight)), log_p, 0).sum(-1)
    entropy = -times_exponent(np.exp(log_p), log_p).sum(-1)
    skipped, fill = uncounted(labels, len(weight), ignore_index)
    results = (
        (at_label, RELATIVE * (1 - at_label) + 2 * error),
        (entropy, 2 * (RELATIVE + error) * (1 + entropy)),
    )
    return [Expected(np.where(skipped, fill, value), np.where(skipped, 0, bound)) for value, bound in results]


def log_probs_grad(
    dlog_probs: Array, dentropy: Array, x: Array, weight: Array, labels: Array, *attrs: Any
) -> list[Expected]:
    ignore_index, temperature, frozen = attrs
    rows, logits, error = logits_of(x, weight, labels, ignore_index)
    peak = (logits / temperature).max(-1)
    total = np.exp(logits / temperature - peak[..., None]).sum(-1)
    known = log_probs(x, weight, labels, *attrs)[1].value, peak, total
    options = (ignore_index, 0, 0, temperature, 0, 0)
    (dlogits,) = softmax_part_grad(-dlog_probs, dentropy, logits, labels, *known, *options)
    return through_products(dlogits, error / temperature, rows, weight, labels == ignore_index, frozen)


class LogProbs(Call):
    name = "log_probs"
    returns = ("float32", "float32")
    rounds_products = True

    def launch(self) -> Launch:
        attrs = (self.options.get("ignore_index", -100), self.options.get("temperature", 1.0), False)
        return Launch(self.name, self.inputs, attrs)

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch:
        _, inputs, attrs = self.launch()
        frozen = inputs[2].size % 3 == 1  # either is a launch to test
        return Launch("log_probs_grad", [*douts, *inputs], (*attrs[:2], frozen))

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        _, inputs, attrs = self.launch()
        return expected("log_probs_grad", [*widened(douts), *inputs], attrs)

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        (x, weight, labels), (ignore_index, temperature, _) = inputs, self.launch().attrs
        logits = x @ weight.to(x.dtype).T
        log_p = (logits.to(torch.promote_types(logits.dtype, torch.float32)) / temperature).log_softmax(-1)
        counts = labels != ignore_index
        at_label = log_p.gather(-1, (labels.long() * counts)[..., None])[..., 0]
        return at_label * counts, -(log_p.exp() * log_p).sum(-1) * counts


def log_probs_call(
    shape: Sequence[int], vocabulary: int, dtype: str, weight_dtype: str | None = None, **options: Any
) -> Call:
    ignore_index = options.get("ignore_index", -100)
    loss = linear_cross_entropy_call(shape, vocabulary, dtype, weight_dtype, ignore_index=ignore_index)
    return LogProbs(loss.inputs, options)


def _random(random: Random) -> Call:
    options: dict[str, Any] = {
        "ignore_index": random.choice([-100, 0, 3]),
        "temperature": random.choice([1.0, 0.6, 2.0]),
    }
    return log_probs_call(*random_head(random), **options)


def _row(row: Row) -> Call:
    x, weight, labels = log_probs_call([row.tokens, 576], 49152, row.dtype).inputs
    return LogProbs([x, weight, np.abs(np.asarray(labels))])  # none is ignored


def _modelled(model: Model, tokens: int) -> Iterator[Modelled]:
    yield Modelled("log_probs", (tokens, model.vocabulary), share=0.7 if model.vocabulary > 10**5 else 0.6)
    yield Modelled("log_probs_grad", (tokens, model.vocabulary), share=0.6)


SPEC = Spec(
    kernels={
        "log_probs": Kernel(log_probs, summed=(0, 1)),
        "log_probs_grad": Kernel(log_probs_grad, summed=(0, 1)),
    },
    samples=lambda d: [log_probs_call([2, 211, 72], 3001, d, temperature=0.7)],
    small={"log_probs": lambda d, n: log_probs_call([2, n, 24], 37, d, "float32", temperature=0.7)},
    unusual=lambda: [log_probs_call([5], 3, "float32", ignore_index=1)],
    large={"log_probs": lambda d, n: log_probs_call([n, 72], 1500, d)},
    random=_random,
    rows=[
        Row(
            _row,
            "log_probs",
            "SmolLM2",
            4096,
            backward=True,
            peers=("compile",),
            default=True,
            studies=("memory",),
        )
    ],
    targets=[Target("log_probs over torch.compile, fwd+bwd", 0.8, "compile")],
    memory_targets=[Target("log_probs's memory over torch.compile's", 0.2, "compile")],
    profiled={  # the passes over the logits
        "log_probs": Profiled(functools.partial(part_launches, temperature=1.0)),
        "log_probs_grad": Profiled(functools.partial(part_grad_launches, temperature=1.0)),
    },
    modelled=_modelled,
)
