"""The cross-entropy loss of logits against labels, and what other losses share with it."""

import numbers
from collections.abc import Mapping
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from .amp import call_uncast
from .axes import Axes, declare_axes
from .dispatch import define, launch
from .staging import in_graph, no_grad, widen

REDUCTIONS = ("mean", "sum", "none")
_RUN = 256


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    reduction: str = "mean",
    backend: str | None = None,
) -> Tensor:
    """The float32 loss of logits [..., V] against integer labels [...], which are not shifted.

    "mean" is over the labels that are not `ignore_index`, and 0 if there is none. Any other label outside
    0..V-1 makes its token NaN. `softcap` c first turns each logit x into c * tanh(x / c).
    """
    attrs = loss_attrs("cross_entropy", ignore_index, label_smoothing, softcap, reduction)
    return reduce(launch("cross_entropy", backend, attrs, logits, labels)[0], labels, attrs[0], reduction)


@ops.constexpr(reuse_result=False, check=False)
def loss_attrs(
    caller: str, ignore_index: Any, smoothing: Any, softcap: Any, reduction: Any
) -> tuple[Any, ...]:
    """The kernels' attributes. This checks what their schema cannot."""
    if not isinstance(reduction, str) or reduction not in REDUCTIONS:
        raise ValueError(f"{caller}: reduction is {reduction!r}, but needs one of: {', '.join(REDUCTIONS)}")
    if not isinstance(ignore_index, numbers.Integral):
        raise TypeError(f"{caller}: ignore_index is {ignore_index!r}, but needs to be a constant int")
    if abs(int(ignore_index)) > 2**53:  # attributes travel as doubles
        raise ValueError(f"{caller}: ignore_index is {ignore_index}, but needs to be from -2**53 to 2**53")
    if isinstance(softcap, numbers.Real) and float(softcap) < 1e-30:  # the kernels take 0 for None
        raise ValueError(f"{caller}: softcap is {softcap}, but needs to be from 1e-30 to 1e30, or None")
    return int(ignore_index), smoothing, 0.0 if softcap is None else softcap


@ops.constexpr(reuse_result=False)
def _on_cpu() -> bool:
    return ms.get_context("device_target") == "CPU"


def _total(values: Tensor) -> Tensor:
    """On a CPU, MindSpore's float32 sums drift, and its sum of an empty tensor is arbitrary."""
    if not _on_cpu():
        return values.sum()
    total = ops.cast(ops.cast(values, ms.float64).sum(), ms.float32)
    return ops.masked_fill(total, ops.scalar_to_tensor(ops.size(values), ms.int64) == 0, 0.0)


def counted(labels: Tensor, ignore_index: int) -> Tensor:
    """What a mean divides by: the number of labels that count, but at least 1, in float32."""
    counts = ops.cast(ops.not_equal(ops.cast(labels, ms.int64), ignore_index), ms.float32)
    return ops.maximum(_total(counts), 1.0)


def reduce(losses: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> Tensor:
    """Of each token's loss. It stays float32 under AMP."""
    if reduction == "none":
        return losses
    arguments = (losses, labels, ignore_index, reduction)
    return _reduce(*arguments) if in_graph() else call_uncast(_reduce, arguments)


def _reduce(losses: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> Tensor:
    return _total(losses) if reduction == "sum" else _total(losses) / counted(labels, ignore_index)


def _axes(call: Mapping[str, Any]) -> Axes:
    inputs, whole = {"logits": "...V", "labels": "..."}, {"V": "a softmax needs the whole vocabulary"}
    if call["reduction"] == "none":
        return Axes(inputs, ("...",), whole)
    partial = "each device would reduce only its own tokens. Pass reduction='none', and sum the result"
    return Axes(inputs, ("",), whole | {"...": partial})


def _make_bprop(backend: str, ignore_index: int, smoothing: float, softcap: float) -> Bprop:
    attrs = (ignore_index, smoothing, softcap)

    def bprop(logits: Tensor, labels: Tensor, out: Any, dout: Any) -> tuple[Any, ...]:
        dlogits = launch("cross_entropy_grad", backend, attrs, dout[0], logits, labels, out[1], out[2])
        return dlogits, no_grad(labels)

    return bprop


def _row_sums(rows: Tensor) -> Tensor:
    """In runs: MindSpore's own sum is off by 4e-5 over a large vocabulary."""
    count, width = rows.shape
    padded = ops.concat((rows, ops.zeros((count, _RUN - width % _RUN), ms.float32)), 1)
    return padded.reshape(count, -1, _RUN).sum(-1).sum(-1, keepdims=True)


def unfused(
    logits: Tensor, labels: Tensor, ignore_index: int, smoothing: float, softcap: float
) -> tuple[Tensor, Tensor, Tensor]:
    vocabulary, shape = logits.shape[-1], labels.shape
    labels = ops.cast(labels, ms.int64).reshape(-1, 1)
    ignored, inside = labels == ignore_index, ops.logical_and(labels >= 0, labels < vocabulary)
    z = ops.masked_fill(widen(logits).reshape(-1, vocabulary), ignored, 0.0)
    if softcap > 0:
        z = ops.tanh(z / softcap) * softcap
    peak = ops.stop_gradient(ops.amax(z, -1, True))
    z = z - peak
    total = _row_sums(ops.exp(z))

    # A term whose weight is 0 is left out, as it may be infinite.
    losses = ops.log(total)
    if smoothing < 1:
        losses = losses - (1 - smoothing) * ops.gather_elements(z, 1, labels * ops.cast(inside, ms.int64))
    if smoothing > 0:
        losses = losses - _row_sums(z * (smoothing / vocabulary))
    outside = ops.logical_not(ops.logical_or(inside, ignored))
    factors = ops.masked_fill(ops.cast(ops.logical_not(ignored), ms.float32), outside, float("nan"))
    return (losses * factors).reshape(shape), peak.reshape(shape), total.reshape(shape)


define("cross_entropy", unfused, _make_bprop)
declare_axes(cross_entropy, _axes)
