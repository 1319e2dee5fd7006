"""A softmax whose logits come in parts: slices of a head, or the shares of several devices.

`softmax_part` reduces a part to four floats for each token, `softmax_join` makes the loss and the entropy of
all parts' floats, and `softmax_part_grad` gives a part's gradient.
"""

import functools
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from ..._mindspore import AtCompileTime
from ...backends import choice
from ...runtime.dispatch import define, launch
from ...runtime.groups import Group
from ...runtime.staging import narrow, no_grad, widen

Options = tuple[Any, ...]  # ignore_index, smoothing, softcap or 0, temperature or 0
Place = tuple[int, int]  # where a part starts, and the size of the vocabulary, or 0 if the part is all of it

_ROWS = 4  # of a part
_RUN = 256
_LOWEST = float(np.finfo(np.float32).min)
_LEAST_EXPONENT = -128.0  # whose exponential is 0, for products in which 0 * -inf would be NaN


def _unchanged(x: Tensor) -> Tensor:
    return x


class InParts(nn.Cell):
    """The steps for subclasses. What `construct` and `bprop` both call has no branch: see `narrow`."""

    def __init__(self, backend: str, options: Options, group: tuple[Any, ...] | None) -> None:
        super().__init__()
        self.backend, self.options, self.group = backend, options, group
        self.join_options = (options[1], options[3] > 0)
        self.gather = self.whole_dloss = self.whole_dx = _unchanged
        if group is None:
            return
        name, _, _, partial_gradients = Group(*group)
        self.gather = ops.AllGather(name)
        if partial_gradients:
            self.whole_dloss = ops.AllReduce(group=name)
        else:
            self.whole_dx = ops.AllReduce(group=name)

    def part(self, logits: Tensor, labels: Tensor, place: Place) -> Tensor:
        return launch("softmax_part", self.backend, self.options + place, logits, labels)

    def join(self, parts: Tensor) -> tuple[Tensor, ...]:
        """Of this device's parts. Returns the loss, the entropy, and the softmax's peak and total."""
        return launch("softmax_join", self.backend, self.join_options, self.gather(parts))

    def gradient(
        self, dloss: Tensor, dentropy: Tensor, logits: Tensor, labels: Tensor, joined: Any, place: Place
    ) -> Tensor:
        attrs, (_, entropy, peak, total) = self.options + place, joined
        return launch(
            "softmax_part_grad", self.backend, attrs, dloss, dentropy, logits, labels, entropy, peak, total
        )


@functools.cache
def _cell(kind: Callable[..., InParts], backend: str, *arguments: Any) -> InParts:
    return kind(backend, *arguments)


def cells_of(kind: Callable[..., InParts]) -> AtCompileTime:
    """A function of the class's arguments, which gives its one cell for them, in any mode."""

    def cell(backend: str | None, *arguments: Any) -> InParts:
        return _cell(kind, choice.requested(backend), *arguments)

    return AtCompileTime(kind.__name__, cell, lambda *arguments: cell(*(each["value"] for each in arguments)))


def share_place(group: tuple[Any, ...] | None, length: int) -> Place:
    """Of this device's `length` entries of the vocabulary. That is negative where a graph does not know it."""
    if group is None:
        return 0, max(length, 0)
    if length < 0:
        raise ValueError("a split vocabulary needs a size that is known when the graph compiles")
    return Group(*group).place * length, Group(*group).size * length


_logits_place = AtCompileTime(
    "logits_place",
    lambda group, logits: share_place(group, logits.shape[-1]),
    lambda group, logits: share_place(group["value"], logits["shape"][-1]),
)


class _SplitLogits(InParts):
    def construct(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        return self.join(self.part(logits, labels, _logits_place(self.group, logits)))

    def bprop(self, logits: Tensor, labels: Tensor, out: Any, dout: Any) -> Any:
        dloss, place = self.whole_dloss(dout[0]), _logits_place(self.group, logits)
        return self.gradient(dloss, dloss, logits, labels, out, place), no_grad(labels)


split_logits = cells_of(_SplitLogits)


def _row_sums(rows: Tensor) -> Tensor:
    """In runs: MindSpore's own sum is off by 4e-5 over a large vocabulary."""
    count, width = rows.shape
    padded = ops.concat((rows, ops.zeros((count, _RUN - width % _RUN), ms.float32)), 1)
    return padded.reshape(count, -1, _RUN).sum(-1).sum(-1, keepdims=True)


def _rows(logits: Tensor, labels: Tensor, ignore_index: int, vocabulary: int) -> tuple[Tensor, ...]:
    """The logits as rows, the labels as a column, and a column of 1 for a token that counts, or else 0 or NaN."""
    labels = ops.cast(labels, ms.int64).reshape(-1, 1)
    ignored, inside = labels == ignore_index, ops.logical_and(labels >= 0, labels < vocabulary)
    outside = ops.logical_not(ops.logical_or(inside, ignored))
    factors = ops.masked_fill(ops.cast(ops.logical_not(ignored), ms.float32), outside, float("nan"))
    return ops.masked_fill(widen(logits).reshape(-1, logits.shape[-1]), ignored, 0.0), labels, factors


def unfused_part(
    logits: Tensor,
    labels: Tensor,
    ignore_index: int,
    smoothing: float,
    softcap: float,
    temperature: float,
    start: int,
    vocabulary: int,
) -> Tensor:
    width, shape = logits.shape[-1], labels.shape
    vocabulary = vocabulary or width
    z, labels, factors = _rows(logits, labels, ignore_index, vocabulary)
    if softcap > 0:
        z = ops.tanh(z / softcap) * softcap
    z = z * (factors / (temperature or 1.0))
    peak = ops.stop_gradient(ops.maximum(ops.amax(z, -1, True), _LOWEST))
    shifted = z - peak
    exponentials = ops.exp(shifted)
    total = _row_sums(exponentials) * factors + (1 - factors) * float(start == 0)

    here = ops.logical_and(labels >= start, labels < start + width)
    at_label = ops.gather_elements(z, 1, (labels - start) * ops.cast(here, ms.int64))
    extra = ops.zeros_like(peak)
    if temperature > 0:
        extra = _row_sums(exponentials * ops.maximum(shifted, _LEAST_EXPONENT))
    elif smoothing > 0:
        extra = _row_sums(z * (1 / vocabulary))
    rows = (peak, total, ops.masked_fill(at_label, ops.logical_not(here), 0.0), extra)
    return ops.stack(rows).reshape((_ROWS, *shape))


def unfused_join(parts: Tensor, smoothing: float, with_entropy: bool) -> tuple[Tensor, ...]:
    shape = parts.shape[1:]
    peaks, totals, at_labels, extras = ops.unstack(parts.reshape(parts.shape[0] // _ROWS, _ROWS, -1), 1)
    peaks = ops.stop_gradient(peaks)
    peak = ops.stop_gradient(ops.amax(peaks, 0))
    drops = ops.maximum(peaks - peak, _LEAST_EXPONENT)
    factors = ops.exp(drops)
    total = (factors * totals).sum(0)

    # A term whose weight is 0 is left out, as it may be infinite.
    loss, entropy = ops.log(total), ops.zeros_like(peak)
    if with_entropy:
        entropy = loss - (factors * (extras + totals * drops)).sum(0) / total
    if smoothing < 1:
        loss = loss + (1 - smoothing) * (peak - at_labels.sum(0))
    if smoothing > 0:
        loss = loss + smoothing * (peak - extras.sum(0))
    return loss.reshape(shape), entropy.reshape(shape), peak.reshape(shape), total.reshape(shape)


def _unfused_gradient(
    dloss: Tensor,
    dentropy: Tensor,
    logits: Tensor,
    labels: Tensor,
    entropy: Tensor,
    peak: Tensor,
    total: Tensor,
    ignore_index: int,
    smoothing: float,
    softcap: float,
    temperature: float,
    start: int,
    vocabulary: int,
) -> Tensor:
    width = logits.shape[-1]
    vocabulary = vocabulary or width
    z, labels, slope = _rows(logits, labels, ignore_index, vocabulary)
    if softcap > 0:
        z = ops.tanh(z / softcap)
        z, slope = z * softcap, slope * (1 - z * z)
    scale = 1 / (temperature or 1.0)
    log_p = z * scale - peak.reshape(-1, 1) - ops.log(total).reshape(-1, 1)
    p, at_label = ops.exp(log_p), widen(labels == ops.arange(start, start + width))
    dz = dloss.reshape(-1, 1) * (p - (1 - smoothing) * at_label - smoothing / vocabulary)
    if temperature > 0:
        dz = dz - dentropy.reshape(-1, 1) * p * (ops.maximum(log_p, _LEAST_EXPONENT) + entropy.reshape(-1, 1))
    return narrow((dz * slope * scale).reshape(logits.shape), logits.dtype)


define("softmax_part", unfused_part)
define("softmax_join", unfused_join)
define("softmax_part_grad", _unfused_gradient)
