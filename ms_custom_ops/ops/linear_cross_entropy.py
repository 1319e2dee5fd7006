"""The cross-entropy loss of x @ weight.T, without the full logits."""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, ops

from .._mindspore import Staged
from ..backends.primitive import Bprop
from . import cross_entropy
from .amp import call_uncast
from .cross_entropy import loss_attrs, reduce
from .dispatch import Instead, define, launch
from .linear_cross_entropy_chunks import in_chunks
from .staging import in_graph, narrow, needs_grad, no_grad, widen


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    reduction: str = "mean",
    backend: str | None = None,
) -> Tensor:
    """`cross_entropy(x @ weight.T, labels)`, for x [..., H] and a weight [V, H], float32 or of x's dtype.

    In a graph on a CPU, "mean" and "sum" compute the gradients along with the loss, which saves training a
    quarter of its work. To evaluate only, sum the result of "none".
    """
    attrs = loss_attrs("linear_cross_entropy", ignore_index, label_smoothing, softcap, reduction)
    if reduction == "none" or not needs_grad(x):
        losses = launch("linear_cross_entropy", backend, attrs, x, weight, labels)
        return reduce(losses, labels, attrs[0], reduction)
    return _reduced(backend, (*attrs, not needs_grad(weight), reduction == "mean"), x, weight, labels)


def training_loss(
    x: Tensor, weight: Tensor, labels: Tensor, *, frozen: bool, mean: bool, backend: str | None = None
) -> Tensor:
    """For a cell that knows whether its weight is frozen, which a graph does not. It is not public."""
    return _reduced(backend, (-100, 0.0, 0.0, frozen, mean), x, weight, labels)


def _reduced(
    backend: str | None, attrs: tuple[Any, ...], x: Tensor, weight: Tensor, labels: Tensor
) -> Tensor:
    loss = launch("linear_cross_entropy_sum", backend, attrs, x, weight, labels)[0]
    return loss.reshape(()) if in_graph() else call_uncast(ops.reshape, (loss, ()))


# Where the loss itself is differentiated, a graph knows that its gradient is 1, and needs no second dweight.
# An eager bprop may run again, so it never hands out what it has kept.
_scaler = Staged(
    "scaler",
    lambda _dloss: ops.mul,
    lambda dloss: _unscaled if dloss["value"] is not None and dloss["value"].asnumpy() == 1 else ops.Mul(),
)


def _unscaled(gradient: Tensor, _dloss: Tensor) -> Tensor:
    return gradient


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
        times = _scaler(dloss)
        if needs_grad(weight):
            # Someone may ask even of a frozen weight. If nobody does, a graph drops this launch.
            unscaled = (
                launch("linear_cross_entropy_sum", backend, attrs, x, weight, labels)[2] if frozen else out[2]
            )
            dweight = narrow(times(unscaled, dloss), weight.dtype)
        return narrow(times(out[1], dloss), x.dtype), dweight, no_grad(labels)

    return bprop


def _unfused(
    x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int, smoothing: float, softcap: float
) -> Tensor:
    rows = ops.masked_fill(
        widen(x).reshape(-1, weight.shape[1]), (labels == ignore_index).reshape(-1, 1), 0.0
    )
    logits = ops.MatMul(transpose_b=True)(rows, widen(weight))
    return cross_entropy.unfused(logits, labels, ignore_index, smoothing, softcap)[0]


def _without_gradients(losses: Callable[..., Tensor]) -> Callable[..., tuple[Tensor]]:
    """What stands in for `linear_cross_entropy_sum`, whose caller takes only its first output."""

    def outputs(
        x: Tensor,
        weight: Tensor,
        labels: Tensor,
        ignore_index: int,
        smoothing: float,
        softcap: float,
        _frozen: bool,
        mean: bool,
    ) -> tuple[Tensor]:
        each = losses(x, weight, labels, ignore_index, smoothing, softcap)
        return (reduce(each, labels, ignore_index, "mean" if mean else "sum"),)

    return outputs


def _instead(run: Callable[[str], Callable[..., Any]]) -> dict[str, Instead]:
    chunks = Instead("chunks of MindSpore's `MatMul` around `cross_entropy`", run)
    return {"emulator": chunks, "ascend": chunks}


define("linear_cross_entropy", _unfused, _make_bprop, instead=_instead(in_chunks))
define(
    "linear_cross_entropy_sum",
    _without_gradients(_unfused),
    _make_sum_bprop,
    instead=_instead(lambda backend: _without_gradients(in_chunks(backend))),
)
