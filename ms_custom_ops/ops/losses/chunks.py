"""The losses of x @ weight.T where no one kernel has them: MindSpore's matmuls around a softmax in parts.

The weight is cut into slices of rows, so one product over many tokens gives a slice's whole gradient.
`depend` makes a graph finish one slice before the next, and compute logits again rather than keep them.
"""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._mindspore import no_gradients
from ...runtime.amp import call_uncast
from ...runtime.staging import in_graph, is_empty, narrow, needs_grad, no_grad, placeholder
from .cross_entropy import counts, is_counted, reduce, total
from .pieces import Runs, added, choice, cut, each_added, joined, split
from .saved_gradients import scaled
from .softmax_parts import InParts, Options, cells_of

_times = ops.MatMul()
_times_transposed = ops.MatMul(transpose_b=True)
_transposed_times = ops.MatMul(transpose_a=True)


def unshared(result: Tensor) -> Tensor:
    """For an eager caller, who may write `loss /= steps`. A view, or a cell's result, would lose its gradient."""
    return result if in_graph() else call_uncast(ops.mul, (result, 1))


def losses_in_chunks(
    backend: str | None, options: Options, group: Any, x: Tensor, weight: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Each token's loss and entropy. The backward pass computes the logits again."""
    if is_empty(labels):
        return ops.zeros(labels.shape, ms.float32), ops.zeros(labels.shape, ms.float32)
    arguments = (backend, options, group, x, weight, labels)
    return _losses(*arguments) if in_graph() else call_uncast(_losses, arguments)


def reduced_in_chunks(
    backend: str | None,
    options: Options,
    group: Any,
    frozen: bool,
    mean: bool,
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
) -> Tensor:
    """The losses' mean or sum. The forward pass also computes its gradients, from the same logits."""
    arguments = (backend, options, group, frozen, mean, x, weight, labels)
    return _reduced(*arguments) if in_graph() else call_uncast(_reduced, arguments)


def _losses(backend: Any, options: Options, group: Any, x: Tensor, weight: Tensor, labels: Tensor) -> Any:
    softmax = _recomputing(backend, options, group, _product_dtype(x))(x, weight, labels)
    return unshared(softmax[0].reshape(ops.shape(labels))), unshared(softmax[1].reshape(ops.shape(labels)))


def _reduced(
    backend: Any,
    options: Options,
    group: Any,
    frozen: bool,
    mean: bool,
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
) -> Tensor:
    dtype = _product_dtype(x)
    if dtype == ms.float16 or is_empty(labels):  # float16 gradients have to wait for the loss scale
        losses = losses_in_chunks(backend, options, group, x, weight, labels)[0]
        return reduce(losses, labels, options[0], "mean" if mean else "sum")
    shares = counts(labels, options[0]).reshape(-1)
    if mean:
        shares = shares / ops.maximum(total(shares), 1.0)
    cell = _keeping(backend, options, group, dtype, frozen)
    if in_graph():
        losses, dx, dweight = cell.compute(ops.stop_gradient(x), ops.stop_gradient(weight), labels, shares)
    else:
        losses, dx, dweight = _unrecorded(cell.compute, x, weight, labels, shares)
    return cell(x, weight, labels, shares, total(losses * shares), dx, dweight)


def _unrecorded(function: Any, *tensors: Tensor) -> Any:
    """After `stop_gradient`, PyNative mode would still keep what each operator's gradient needs."""
    with no_gradients():
        return function(*tensors)


@ops.constexpr(reuse_result=False)
def _fastest(dtype: Any) -> Any:
    return dtype if ms.get_context("device_target") == "Ascend" else ms.float32


def _product_dtype(x: Tensor) -> Any:
    """AMP level "auto" casts the operands of a forward product, but not those of one in a bprop.

    So all get the dtype that it chooses, which only a product can tell. A graph drops this one.
    """
    operand = placeholder(_fastest(x.dtype)).reshape(1, 1)
    return _times(operand, operand).dtype


def _gradient(dlogits: Tensor, rows: Tensor) -> list[Tensor]:
    return [_transposed_times(dlogits, rows)]


def _no_gradient(_dlogits: Tensor, _rows: Tensor) -> list[Tensor]:
    return []


_slice_gradient = choice(_no_gradient, _gradient)


class _Slices(InParts):
    """The two passes over the weight's slices, for one block of tokens.

    Their loops have no branch, since MindSpore cannot compile one in a loop that a bprop calls.
    """

    def __init__(self, backend: str, options: Options, group: Any, dtype: Any) -> None:
        super().__init__(backend, options, group)
        self.product_dtype = dtype

    def operands(self, x: Tensor, weight: Tensor, labels: Tensor, runs: Runs) -> tuple[Any, ...]:
        """The rows of x, the weight's slices, and each row's label. An ignored row may hold NaN, so it is cleared."""
        width = ops.shape(weight)[1]
        rows = narrow(x, self.product_dtype).reshape(-1, width)
        rows = ops.where(is_counted(labels, self.options[0]).reshape(-1, 1), rows, placeholder(rows.dtype))
        return rows, split(narrow(weight, self.product_dtype).reshape(-1, width), runs), labels.reshape(-1)

    def forward_pass(self, rows: Tensor, slices: Any, labels: Tensor, places: Any) -> tuple[Any, list[Any]]:
        """The joined softmax, and the logits that are kept."""
        parts: list[Tensor] = []
        kept: list[Tensor] = []
        for i in range(len(slices)):
            logits = _times_transposed(rows, slices[i])
            parts.append(self.part(logits, labels, places[i]))
            rows = ops.depend(rows, parts[-1])
            kept = kept + self.keep(logits)
        return self.join(joined(parts)), kept

    def backward_pass(
        self, rows: Tensor, slices: Any, labels: Tensor, places: Any, forward: Any, douts: Any, frozen: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """This device's share of the rows' gradient, and the slices' gradients."""
        (softmax, kept), (dloss, dentropy) = forward, douts
        drows, of_slice = None, _slice_gradient(frozen)
        dslices: list[Tensor] = []
        for i in range(len(slices)):
            logits = self.logits_again(ops.depend(rows, dloss), slices, kept, i)
            dlogits = self.gradient(dloss, dentropy, logits, labels, softmax, places[i])
            drows = added(i, drows, _times(dlogits, slices[i]))
            dloss = ops.depend(dloss, drows)
            dslices = dslices + of_slice(dlogits, rows)
        return drows, dslices


class _Recomputing(_Slices):
    def keep(self, _logits: Tensor) -> list[Tensor]:
        return []

    def logits_again(self, rows: Tensor, slices: Any, _kept: None, index: int) -> Tensor:
        return _times_transposed(rows, slices[index])

    def construct(self, x: Tensor, weight: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        _, runs, places = cut(labels, weight, self.group, False, False)
        rows, slices, targets = self.operands(x, weight, labels, runs)
        return self.forward_pass(rows, slices, targets, places)[0]

    def bprop(self, x: Tensor, weight: Tensor, labels: Tensor, out: Any, dout: Any) -> Any:
        _, runs, places = cut(labels, weight, self.group, False, False)
        rows, slices, targets = self.operands(x, weight, labels, runs)
        douts, frozen = (self.whole_dloss(dout[0]), self.whole_dloss(dout[1])), not needs_grad(weight)
        drows, dslices = self.backward_pass(rows, slices, targets, places, (out, None), douts, frozen)
        dx = narrow(self.whole_dx(drows).reshape(ops.shape(x)), x.dtype)
        return dx, None if frozen else narrow(joined(dslices), weight.dtype), no_grad(labels)


class _Keeping(_Slices):
    """`compute` finds the loss and its gradients. The call then ties them to x and the weight."""

    def __init__(self, backend: str, options: Options, group: Any, dtype: Any, frozen: bool) -> None:
        super().__init__(backend, options, group, dtype)
        self.frozen = frozen
        self.thawed: Any = _Keeping(backend, options, group, dtype, False) if frozen else None

    def keep(self, logits: Tensor) -> list[Tensor]:
        return [logits]

    def logits_again(self, _rows: Tensor, _slices: Any, kept: list[Any], index: int) -> Tensor:
        logits = kept[index]
        if not in_graph():
            kept[index] = None  # frees them after this use
        return logits

    def compute(self, x: Tensor, weight: Tensor, labels: Tensor, shares: Tensor) -> tuple[Tensor, ...]:
        """The losses, and the gradients of their sum with these weights. That of a frozen weight is a placeholder."""
        blocks, runs, places = cut(labels, weight, self.group, True, self.frozen)
        rows, slices, targets = self.operands(x, weight, labels, runs)
        rows, targets, shares = split(rows, blocks), split(targets, blocks), split(shares, blocks)
        losses, drows, dslices, last = [], [], [None] * len(slices), labels
        for i in range(len(rows)):
            block = ops.depend(rows[i], last)
            forward, douts = self.forward_pass(block, slices, targets[i], places), (shares[i], shares[i])
            last, more = self.backward_pass(block, slices, targets[i], places, forward, douts, self.frozen)
            losses.append(forward[0][0])
            drows.append(last)
            dslices = each_added(i, dslices, more)
        return joined(losses), joined(drows), placeholder(ms.float32) if self.frozen else joined(dslices)

    def construct(
        self, _x: Any, _weight: Any, _labels: Any, _shares: Any, loss: Any, _dx: Any, _dw: Any
    ) -> Any:
        return loss

    def bprop(
        self, x: Any, weight: Any, labels: Any, shares: Any, loss: Any, dx: Any, dw: Any, _out: Any, dout: Any
    ) -> Any:
        dloss, dweight = self.whole_dloss(dout), None
        if needs_grad(weight):
            # Someone may ask even of a frozen weight. If nobody does, a graph drops these launches.
            unscaled = self.thawed.compute(x, weight, labels, shares)[2] if self.frozen else dw
            dweight = scaled(unscaled, dloss, weight.dtype)
        whole_dx = scaled(self.whole_dx(dx).reshape(ops.shape(x)), dloss, x.dtype)
        return whole_dx, dweight, no_grad(labels), no_grad(shares), no_grad(loss), no_grad(dx), no_grad(dw)


_recomputing, _keeping = cells_of(_Recomputing), cells_of(_Keeping)
