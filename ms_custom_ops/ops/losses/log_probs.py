"""The labels' log-probabilities under x @ weight.T, and the entropy, without the full logits."""

from collections.abc import Callable, Mapping
from typing import Any

from mindspore import Tensor, ops

from ...backends.primitive import Bprop
from ...runtime.amp import call_uncast
from ...runtime.axes import Axes, GroupOf, Local, declare_axes
from ...runtime.dispatch import define, launch
from ...runtime.staging import in_graph, narrow, needs_grad, no_grad
from .chunks import losses_in_chunks
from .cross_entropy import checked_ignore_index
from .linear_cross_entropy import HEAD_AXES, WHOLE_PRODUCTS, in_slices, unfused_logits
from .softmax_parts import unfused_join, unfused_part


def log_probs(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    *,
    temperature: float = 1.0,
    ignore_index: int = -100,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`log p[label]` and the entropy of p = softmax(x @ weight.T / temperature), for x [..., H] and a weight [V, H].

    Both are float32, have the labels' shape and gradients, and are 0 for a label that is `ignore_index`.
    """
    attrs = (checked_ignore_index("log_probs", ignore_index), temperature, False)
    return launch("log_probs", backend, attrs, x, weight, labels)


def head_log_probs(
    x: Tensor, weight: Tensor, labels: Tensor, *, temperature: float, frozen: bool, backend: str | None = None
) -> tuple[Tensor, Tensor]:
    """For a cell that knows whether its weight is frozen, which a graph does not. It is not public."""
    return launch("log_probs", backend, (-100, temperature, frozen), x, weight, labels)


def _make_bprop(backend: str, ignore_index: int, temperature: float, frozen: bool) -> Bprop:
    def bprop(x: Tensor, weight: Tensor, labels: Tensor, _out: Any, dout: Any) -> Any:
        wanted = needs_grad(weight)
        attrs = (ignore_index, temperature, frozen or not wanted)
        dx, dweight = launch("log_probs_grad", backend, attrs, dout[0], dout[1], x, weight, labels)
        if frozen and wanted:  # someone may ask all the same; if nobody does, a graph drops this launch
            attrs = (ignore_index, temperature, False)
            dweight = launch("log_probs_grad", backend, attrs, dout[0], dout[1], x, weight, labels)[1]
        return narrow(dx, x.dtype), narrow(dweight, weight.dtype) if wanted else None, no_grad(labels)

    return bprop


def _negated(loss: Tensor) -> Tensor:
    """Subtracting from 0 gives an ignored token 0, not -0."""
    return ops.sub(0.0, loss) if in_graph() else call_uncast(ops.sub, (0.0, loss))


def _unfused(
    x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int, temperature: float, _frozen: bool
) -> tuple[Tensor, Tensor]:
    logits = unfused_logits(x, weight, labels, ignore_index)
    part = unfused_part(logits, labels, ignore_index, 0.0, 0.0, temperature, 0, 0)
    loss, entropy, _, _ = unfused_join(part, 0.0, True)
    return _negated(loss), entropy


def _in_chunks(backend: str | None, group: Any = None) -> Callable[..., tuple[Tensor, Tensor]]:
    def results(
        x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int, temperature: float, _frozen: bool
    ) -> tuple[Tensor, Tensor]:
        options = (ignore_index, 0.0, 0.0, temperature)
        loss, entropy = losses_in_chunks(backend, options, group, x, weight, labels)
        return _negated(loss), entropy

    return results


def _on_parts(group_of: GroupOf, options: Mapping[str, Any]) -> Local:
    results = _in_chunks(options["backend"], group_of("V"))
    attrs = (int(options.get("ignore_index", -100)), float(options["temperature"]), False)

    def local(tensors: tuple[Tensor, ...]) -> Any:
        return results(*tensors, *attrs)

    return local


define("log_probs", _unfused, _make_bprop, fallbacks=in_slices(_in_chunks))
_AXES = Axes(HEAD_AXES, ("...", "..."), WHOLE_PRODUCTS, _on_parts)
declare_axes(log_probs, _AXES)
declare_axes(head_log_probs, _AXES)
