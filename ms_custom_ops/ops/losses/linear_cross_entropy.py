"""The cross-entropy loss of x @ weight.T, without the full logits."""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, ops

from ...backends.primitive import Bprop
from ...runtime.amp import call_uncast
from ...runtime.dispatch import Fallback, check, define, launch
from ...runtime.groups import find_group
from ...runtime.staging import in_graph, narrow, needs_grad, no_grad, widen
from . import cross_entropy
from .chunks import losses_in_chunks, reduced_in_chunks, unshared
from .cross_entropy import declare_loss_axes, loss_attrs, reduce
from .saved_gradients import scaled

HEAD_AXES = {"x": "...H", "weight": "VH", "labels": "..."}
WHOLE_PRODUCTS = {"H": "a logit needs the whole of its dot product"}


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    reduction: str = "mean",
    group: str | None = None,
    backend: str | None = None,
) -> Tensor:
    """`cross_entropy(x @ weight.T, labels)`, for x [..., H] and a weight [V, H].

    "mean" and "sum" compute the gradients along with the loss, which saves training a quarter of its work.
    To evaluate only, in a graph, sum the result of "none".

    With `group`, each of its ranks has an equal run of the weight's rows, in the order of the ranks. All pass
    the same x and labels, and get the same loss and the same gradient of x.
    """
    attrs = loss_attrs("linear_cross_entropy", ignore_index, label_smoothing, softcap, reduction)
    ranks = find_group("linear_cross_entropy", group, weight, 0)
    if ranks is not None:
        check("linear_cross_entropy", backend, attrs, x, weight, labels)
    if reduction != "none" and needs_grad(x):
        frozen, mean = not needs_grad(weight), reduction == "mean"
        if ranks is None:
            return _reduced(backend, (*attrs, frozen, mean), x, weight, labels)
        return unshared(reduced_in_chunks(backend, (*attrs, 0.0), ranks, frozen, mean, x, weight, labels))
    if ranks is None:
        losses = launch("linear_cross_entropy", backend, attrs, x, weight, labels)
    else:
        losses = losses_in_chunks(backend, (*attrs, 0.0), ranks, x, weight, labels)[0]
    return reduce(losses, labels, attrs[0], reduction)


def training_loss(
    x: Tensor, weight: Tensor, labels: Tensor, *, frozen: bool, mean: bool, backend: str | None = None
) -> Tensor:
    """For a cell that knows whether its weight is frozen, which a graph does not. It is not public."""
    return _reduced(backend, (-100, 0.0, 0.0, frozen, mean), x, weight, labels)


def _reduced(
    backend: str | None, attrs: tuple[Any, ...], x: Tensor, weight: Tensor, labels: Tensor
) -> Tensor:
    loss = launch("linear_cross_entropy_sum", backend, attrs, x, weight, labels)[0]
    return loss.reshape(()) if in_graph() else unshared(call_uncast(ops.reshape, (loss, ())))


def _make_bprop(backend: str, ignore_index: int, smoothing: float, softcap: float) -> Bprop:
    def bprop(x: Tensor, weight: Tensor, labels: Tensor, _losses: Tensor, dloss: Tensor) -> Any:
        frozen = not needs_grad(weight)
        attrs = (ignore_index, smoothing, softcap, frozen)
        dx, dweight = launch("linear_cross_entropy_grad", backend, attrs, dloss, x, weight, labels)
        return narrow(dx, x.dtype), None if frozen else narrow(dweight, weight.dtype), no_grad(labels)

    return bprop


def _make_sum_bprop(
    backend: str, ignore_index: int, smoothing: float, softcap: float, frozen: bool, mean: bool
) -> Bprop:
    attrs = (ignore_index, smoothing, softcap, False, mean)

    def bprop(x: Tensor, weight: Tensor, labels: Tensor, out: Any, dout: Any) -> Any:
        dloss, dweight = dout[0].reshape(()), None
        if needs_grad(weight):
            # Someone may ask even of a frozen weight. If nobody does, a graph drops this launch.
            unscaled = (
                launch("linear_cross_entropy_sum", backend, attrs, x, weight, labels)[2] if frozen else out[2]
            )
            dweight = scaled(unscaled, dloss, weight.dtype)
        return scaled(out[1], dloss, x.dtype), dweight, no_grad(labels)

    return bprop


def unfused_logits(x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
    ignored = (labels == ignore_index).reshape(-1, 1)
    rows = ops.masked_fill(widen(x).reshape(-1, weight.shape[1]), ignored, 0.0)
    return ops.MatMul(transpose_b=True)(rows, widen(weight))


def _unfused(
    x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int, smoothing: float, softcap: float
) -> Tensor:
    logits = unfused_logits(x, weight, labels, ignore_index)
    return cross_entropy.unfused(logits, labels, ignore_index, smoothing, softcap)[0]


# What stands in for `linear_cross_entropy_sum` gives only its first output, which is all that its caller takes.
def _unfused_sum(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    ignore_index: int,
    smoothing: float,
    softcap: float,
    _frozen: bool,
    mean: bool,
) -> tuple[Tensor]:
    losses = _unfused(x, weight, labels, ignore_index, smoothing, softcap)
    return (reduce(losses, labels, ignore_index, "mean" if mean else "sum"),)


def _sum_in_chunks(backend: str) -> Callable[..., tuple[Tensor]]:
    def outputs(
        x: Tensor,
        weight: Tensor,
        labels: Tensor,
        ignore_index: int,
        smoothing: float,
        softcap: float,
        frozen: bool,
        mean: bool,
    ) -> tuple[Tensor]:
        options = (ignore_index, smoothing, softcap, 0.0)
        return (reduced_in_chunks(backend, options, None, frozen, mean, x, weight, labels),)

    return outputs


def _in_chunks(backend: str) -> Callable[..., Tensor]:
    def losses(
        x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int, smoothing: float, softcap: float
    ) -> Tensor:
        return losses_in_chunks(backend, (ignore_index, smoothing, softcap, 0.0), None, x, weight, labels)[0]

    return losses


def in_slices(run: Callable[[str], Callable[..., Any]]) -> dict[str, Fallback]:
    fallback = Fallback("MindSpore's `MatMul` around `softmax_part`", run)
    return {"emulator": fallback, "ascend": fallback}


define("linear_cross_entropy", _unfused, _make_bprop, fallbacks=in_slices(_in_chunks))
define(
    "linear_cross_entropy_sum",
    _unfused_sum,
    _make_sum_bprop,
    fallbacks=in_slices(_sum_in_chunks),
    read_for={"x": ["weight"], "weight": ["weight"], "loss": []},
    differentiable=1,
    variant_of="linear_cross_entropy",
)
declare_loss_axes(linear_cross_entropy, HEAD_AXES, WHOLE_PRODUCTS)
