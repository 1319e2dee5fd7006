"""The cross-entropy loss of logits against labels, and what other losses share with it."""

import functools
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...backends.primitive import Bprop
from ...runtime.amp import call_uncast
from ...runtime.axes import Axes, GroupOf, Local, declare_axes
from ...runtime.dispatch import check, define, launch
from ...runtime.groups import Group, find_group
from ...runtime.staging import in_graph, is_empty, narrow, no_grad
from .softmax_parts import split_logits, unfused_join, unfused_part

REDUCTIONS = ("mean", "sum", "none")


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    reduction: str = "mean",
    group: str | None = None,
    backend: str | None = None,
) -> Tensor:
    """The float32 loss of logits [..., V] against integer labels [...], which are not shifted.

    "mean" is over the labels that are not `ignore_index`, and 0 if there is none. Any other label outside
    0..V-1 makes its token NaN. `softcap` c first turns each logit x into c * tanh(x / c).

    With `group`, each of its ranks has an equal run of the vocabulary's logits, in the order of the ranks.
    All pass the same labels, and get the same loss.
    """
    attrs = loss_attrs("cross_entropy", ignore_index, label_smoothing, softcap, reduction)
    ranks = find_group("cross_entropy", group, logits, -1)
    if ranks is None or is_empty(labels):
        return reduce(launch("cross_entropy", backend, attrs, logits, labels)[0], labels, attrs[0], reduction)
    check("cross_entropy", backend, attrs, logits, labels)
    cell = split_logits(backend, (*attrs, 0.0), ranks)
    joined = cell(logits, labels) if in_graph() else call_uncast(cell, (logits, labels))
    return reduce(joined[0], labels, attrs[0], reduction)


@ops.constexpr(reuse_result=False, check=False)
def checked_ignore_index(caller: str, ignore_index: Any) -> int:
    if not isinstance(ignore_index, numbers.Integral):
        raise TypeError(f"{caller}: ignore_index is {ignore_index!r}, but needs to be a constant int")
    if abs(int(ignore_index)) > 2**53:  # attributes travel as doubles
        raise ValueError(f"{caller}: ignore_index is {ignore_index}, but needs to be from -2**53 to 2**53")
    return int(ignore_index)


@ops.constexpr(reuse_result=False, check=False)
def loss_attrs(
    caller: str, ignore_index: Any, smoothing: Any, softcap: Any, reduction: Any
) -> tuple[Any, ...]:
    """The kernels' attributes. This checks what their schema cannot."""
    if not isinstance(reduction, str) or reduction not in REDUCTIONS:
        raise ValueError(f"{caller}: reduction is {reduction!r}, but needs one of: {', '.join(REDUCTIONS)}")
    if isinstance(softcap, numbers.Real) and float(softcap) < 1e-30:  # the kernels take 0 for None
        raise ValueError(f"{caller}: softcap is {softcap}, but needs to be from 1e-30 to 1e30, or None")
    return checked_ignore_index(caller, ignore_index), smoothing, 0.0 if softcap is None else softcap


@ops.constexpr(reuse_result=False)
def _on_cpu() -> bool:
    return ms.get_context("device_target") == "CPU"


def total(values: Tensor) -> Tensor:
    """On a CPU, MindSpore's float32 sums drift, and its sum of an empty tensor is arbitrary."""
    if not _on_cpu():
        return values.sum()
    summed = ops.cast(ops.cast(values, ms.float64).sum(), ms.float32)
    return ops.masked_fill(summed, ops.scalar_to_tensor(ops.size(values), ms.int64) == 0, 0.0)


@ops.constexpr(reuse_result=False)
def _holding(dtype: Any, value: int) -> Any:
    return dtype if abs(value) < 2**31 else ms.int64


def is_counted(labels: Tensor, ignore_index: int) -> Tensor:
    return ops.not_equal(narrow(labels, _holding(labels.dtype, ignore_index)), ignore_index)


def counts(labels: Tensor, ignore_index: int) -> Tensor:
    """1 for each label that is not ignored, and else 0, in float32."""
    return ops.cast(is_counted(labels, ignore_index), ms.float32)


def counted(labels: Tensor, ignore_index: int) -> Tensor:
    """What a mean divides by: the number of labels that count, but at least 1."""
    return ops.maximum(total(counts(labels, ignore_index)), 1.0)


def reduce(losses: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> Tensor:
    """Of each token's loss. It stays float32 under AMP."""
    if reduction == "none":
        return losses
    arguments = (losses, labels, ignore_index, reduction)
    return _reduce(*arguments) if in_graph() else call_uncast(_reduce, arguments)


def _reduce(losses: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> Tensor:
    return total(losses) if reduction == "sum" else total(losses) / counted(labels, ignore_index)


def declare_loss_axes(
    loss: Callable[..., Tensor], inputs: Mapping[str, str], whole: Mapping[str, str]
) -> None:
    """For a function with `cross_entropy`'s options, whose last tensor is the labels."""

    def axes(call: Mapping[str, Any]) -> Axes:
        if call["group"] is not None:
            raise ValueError(f"sharded {loss.__name__}: the layouts split the vocabulary, so pass no group")
        result = "..." if call["reduction"] == "none" else ""
        return Axes(inputs, (result,), whole, functools.partial(_loss_on_parts, loss))

    declare_axes(loss, axes)


def _loss_on_parts(loss: Callable[..., Tensor], group_of: GroupOf, given: Mapping[str, Any]) -> Local:
    options, reduction = {**given, "group": group_of("V")}, given["reduction"]

    def of_own_tokens(tensors: tuple[Tensor, ...]) -> Tensor:
        return loss(*tensors, **options)

    if reduction == "none" or (tokens := group_of("...")) is None:
        return of_own_tokens
    options["reduction"], ignore_index = "sum", given["ignore_index"]
    add_up = ops.AllReduce(group=Group(*tokens).name)

    def of_all_tokens(tensors: tuple[Tensor, ...]) -> Tensor:
        summed = add_up(of_own_tokens(tensors).reshape(1))
        if reduction == "sum":
            return summed
        return summed / ops.maximum(add_up(total(counts(tensors[-1], ignore_index)).reshape(1)), 1.0)

    return of_all_tokens


def _make_bprop(backend: str, ignore_index: int, smoothing: float, softcap: float) -> Bprop:
    attrs = (ignore_index, smoothing, softcap)

    def bprop(logits: Tensor, labels: Tensor, out: Any, dout: Any) -> tuple[Any, ...]:
        dlogits = launch("cross_entropy_grad", backend, attrs, dout[0], logits, labels, out[1], out[2])
        return dlogits, no_grad(labels)

    return bprop


def unfused(
    logits: Tensor, labels: Tensor, ignore_index: int, smoothing: float, softcap: float
) -> tuple[Tensor, ...]:
    part = unfused_part(logits, labels, ignore_index, smoothing, softcap, 0.0, 0, 0)
    joined = unfused_join(part, smoothing, False)
    return joined[0], joined[2], joined[3]


define("cross_entropy", unfused, _make_bprop, read_for={"loss": []}, differentiable=1)
declare_loss_axes(cross_entropy, {"logits": "...V", "labels": "..."}, {})
