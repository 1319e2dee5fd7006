"""The losses of x @ weight.T where no one kernel has them: MindSpore's matmuls around a softmax in parts.

The weight is cut into slices of rows, so one product over many tokens gives a slice's whole gradient.
`depend` makes a graph finish one slice before the next, and compute logits again rather than keep them.
"""

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .._mindspore import Staged, no_gradients
from .amp import call_uncast
from .cross_entropy import counts, reduce, total
from .softmax_parts import InParts, Options, cells_of, share_place
from .staging import in_graph, is_empty, narrow, needs_grad, no_grad, placeholder, widen

MOST_LOGITS = 2**26  # of one slice, as far as MOST_SLICES allows
MOST_SLICES = 8
# Training keeps the logits of a block of tokens. Each further block adds to the whole of the weight's gradient.
BLOCK_TOKENS = 8192
FROZEN_BLOCK_TOKENS = 2048
ALIGNMENT = 4096  # of slices, so that the products and softmax_part get whole tiles

Runs = tuple[tuple[int, int], ...]  # where each piece of an axis starts and ends

_times = ops.MatMul()
_times_transposed = ops.MatMul(transpose_b=True)
_transposed_times = ops.MatMul(transpose_a=True)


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
    joined = _recomputing(backend, options, group, _product_dtype(x))(x, weight, labels)
    return joined[0].reshape(ops.shape(labels)), joined[1].reshape(ops.shape(labels))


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


def _runs(length: int, most: int) -> Runs:
    return tuple((start, min(start + most, length)) for start in range(0, length, most))


def _plan(labels: Any, weight: Any, group: Any, keeps: bool, frozen: bool) -> tuple[Runs, Runs, Any]:
    """The blocks of tokens, the slices of the weight, and each slice's Place.

    `labels` and `weight` are shapes, in which a negative length is unknown. An axis of one piece has no runs.
    """
    tokens, length = math.prod(labels) if min(labels, default=0) >= 0 else 0, weight[0]
    blocks: Runs = ()
    if keeps and tokens > (most := FROZEN_BLOCK_TOKENS if frozen else BLOCK_TOKENS):
        blocks = _runs(tokens, math.ceil(tokens / math.ceil(tokens / most)))
        tokens = blocks[0][1]
    first, vocabulary = share_place(group, length)
    count = min(math.ceil(tokens * length / MOST_LOGITS), MOST_SLICES) if tokens else MOST_SLICES
    if length <= 1 or count == 1 or (frozen and tokens):
        return blocks, (), ((first, vocabulary),)
    rows = math.ceil(length / count)
    slices = _runs(length, rows + -rows % ALIGNMENT if rows > ALIGNMENT else rows)
    return blocks, slices, tuple((first + start, vocabulary) for start, _ in slices)


_cut = Staged(
    "cut",
    lambda labels, weight, *rest: _plan(labels.shape, weight.shape, *rest),
    lambda labels, weight, *rest: _plan(labels["shape"], weight["shape"], *(each["value"] for each in rest)),
)


def _whole(x: Tensor, _runs: Runs) -> list[Tensor]:
    return [x]


def _in_pieces(x: Tensor, runs: Runs) -> list[Tensor]:
    """`split` and indexing give views, which a graph then copies twice for each use."""
    return [ops.strided_slice(x, (run[0],), (run[1],), (1,)) for run in runs]


def _first(pieces: Any) -> Tensor:
    return pieces[0]


def _concatenated(pieces: Any) -> Tensor:
    return ops.concat(pieces)


def _sum(earlier: Tensor, term: Tensor) -> Tensor:
    return widen(earlier) + widen(term)


def _only(_earlier: None, term: Tensor) -> Tensor:
    return term


def _gradient(dlogits: Tensor, rows: Tensor) -> list[Tensor]:
    return [_transposed_times(dlogits, rows)]


def _no_gradient(_dlogits: Tensor, _rows: Tensor) -> list[Tensor]:
    return []


def _choice(if_true: Any, if_false: Any) -> Staged:
    """Picks a function by a constant. A branch would do, but for the bprops that call it too: see `narrow`."""
    return Staged(
        if_true.__name__,
        lambda condition: if_true if condition else if_false,
        lambda condition: if_true if condition["value"] else if_false,
    )


_adder = _choice(_sum, _only)
_splitter = _choice(_in_pieces, _whole)
_joiner = _choice(_concatenated, _first)
_slice_gradient = _choice(_no_gradient, _gradient)


def _split(x: Tensor, runs: Runs) -> list[Tensor]:
    return _splitter(len(runs))(x, runs)


def _joined(pieces: Any) -> Tensor:
    return _joiner(len(pieces) - 1)(pieces)


def _each_added(index: int, earlier: Any, terms: Any) -> list[Tensor]:
    return [_adder(index)(earlier[j], terms[j]) for j in range(len(terms))]


class _Slices(InParts):
    """The two passes over the weight's slices, for one block of tokens.

    Their loops have no branch, since MindSpore cannot compile one in a loop that a bprop calls.
    """

    def __init__(self, backend: str, options: Options, group: Any, dtype: Any) -> None:
        super().__init__(backend, options, group)
        self.product_dtype = dtype

    def operands(self, x: Tensor, weight: Tensor, labels: Tensor, runs: Runs) -> tuple[Any, ...]:
        """The rows of x, the weight's slices, and each row's label. An ignored row may hold NaN, so it is cleared."""
        labels, width = labels.reshape(-1), ops.shape(weight)[1]
        ignored = ops.cast(labels, ms.int64).reshape(-1, 1) == self.options[0]
        rows = ops.masked_fill(narrow(x, self.product_dtype).reshape(-1, width), ignored, 0.0)
        return rows, _split(narrow(weight, self.product_dtype).reshape(-1, width), runs), labels

    def forward_pass(self, rows: Tensor, slices: Any, labels: Tensor, places: Any) -> tuple[Any, list[Any]]:
        """The joined softmax, and the logits that are kept."""
        parts: list[Tensor] = []
        kept: list[Tensor] = []
        for i in range(len(slices)):
            logits = _times_transposed(rows, slices[i])
            parts.append(self.part(logits, labels, places[i]))
            rows = ops.depend(rows, parts[-1])
            kept = kept + self.keep(logits)
        return self.join(_joined(parts)), kept

    def backward_pass(
        self, rows: Tensor, slices: Any, labels: Tensor, places: Any, forward: Any, douts: Any, frozen: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """This device's share of the rows' gradient, and the slices' gradients."""
        (joined, kept), (dloss, dentropy) = forward, douts
        drows, of_slice = None, _slice_gradient(frozen)
        dslices: list[Tensor] = []
        for i in range(len(slices)):
            logits = self.logits_again(ops.depend(rows, dloss), slices, kept, i)
            dlogits = self.gradient(dloss, dentropy, logits, labels, joined, places[i])
            drows = _adder(i)(drows, _times(dlogits, slices[i]))
            dloss = ops.depend(dloss, drows)
            dslices = dslices + of_slice(dlogits, rows)
        return drows, dslices


class _Recomputing(_Slices):
    def keep(self, _logits: Tensor) -> list[Tensor]:
        return []

    def logits_again(self, rows: Tensor, slices: Any, _kept: None, index: int) -> Tensor:
        return _times_transposed(rows, slices[index])

    def construct(self, x: Tensor, weight: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        _, runs, places = _cut(labels, weight, self.group, False, False)
        rows, slices, targets = self.operands(x, weight, labels, runs)
        return self.forward_pass(rows, slices, targets, places)[0]

    def bprop(self, x: Tensor, weight: Tensor, labels: Tensor, out: Any, dout: Any) -> Any:
        _, runs, places = _cut(labels, weight, self.group, False, False)
        rows, slices, targets = self.operands(x, weight, labels, runs)
        douts, frozen = (self.whole_dloss(dout[0]), self.whole_dloss(dout[1])), not needs_grad(weight)
        drows, dslices = self.backward_pass(rows, slices, targets, places, (out, None), douts, frozen)
        dx = narrow(self.whole_dx(drows).reshape(ops.shape(x)), x.dtype)
        return dx, None if frozen else narrow(_joined(dslices), weight.dtype), no_grad(labels)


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
        blocks, runs, places = _cut(labels, weight, self.group, True, self.frozen)
        rows, slices, targets = self.operands(x, weight, labels, runs)
        rows, targets, shares = _split(rows, blocks), _split(targets, blocks), _split(shares, blocks)
        losses, drows, dslices, last = [], [], [None] * len(slices), labels
        for i in range(len(rows)):
            block = ops.depend(rows[i], last)
            forward, douts = self.forward_pass(block, slices, targets[i], places), (shares[i], shares[i])
            last, more = self.backward_pass(block, slices, targets[i], places, forward, douts, self.frozen)
            losses.append(forward[0][0])
            drows.append(last)
            dslices = _each_added(i, dslices, more)
        return _joined(losses), _joined(drows), placeholder(ms.float32) if self.frozen else _joined(dslices)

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


def scaled(gradient: Tensor, dloss: Tensor, dtype: Any) -> Tensor:
    """A gradient that the forward pass computed, times that of the loss."""
    return narrow(_scaler(dloss)(gradient, dloss), dtype)


def _multiplied(gradient: Tensor, dloss: Tensor) -> Tensor:
    return widen(gradient) * dloss


def _multiplied_eagerly(gradient: Tensor, dloss: Tensor) -> Tensor:
    """A widened copy is ours to overwrite."""
    return gradient * dloss if gradient.dtype == ms.float32 else widen(gradient).mul_(dloss)


def _unscaled(gradient: Tensor, _dloss: Tensor) -> Tensor:
    return gradient


# Where the loss itself is differentiated, a graph knows that its gradient is 1, and needs no second dweight.
# An eager bprop may run again, so it never hands out what it has kept.
_scaler = Staged(
    "scaler",
    lambda _dloss: _multiplied_eagerly,
    lambda dloss: _unscaled if dloss["value"] is not None and dloss["value"].asnumpy() == 1 else _multiplied,
)
