"""Kinds of fault that other fused losses have shipped. The values are float64 arithmetic."""

import re

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops.backends import library
from ms_custom_ops.ops.losses import pieces as linear_cross_entropy_pieces
from ms_custom_ops.ops.losses.linear_cross_entropy import training_loss
from ms_custom_ops.specs.linear_cross_entropy import linear_cross_entropy_call
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays

from .checks import assert_close, assert_within, check, tensor
from .conftest import available


def loss_and_grads(x, weight, labels, backend, dtype="float32", **options):
    def loss(x, weight):
        return mco.linear_cross_entropy(x, weight, tensor(labels, "int32"), backend=backend, **options)

    y, grads = ms.value_and_grad(loss, (0, 1))(tensor(x, dtype), tensor(weight, dtype))
    return y, *grads


def test_the_weights_gradient_is_summed_in_float32(backend, monkeypatch):
    """Over 256 chunks on a CPU, after which a bfloat16 sum would stall."""
    rows = 2**17
    monkeypatch.setattr(linear_cross_entropy_pieces, "BLOCK_TOKENS", rows // 4)
    y, _, dweight = loss_and_grads(
        np.ones((rows, 1)), [[0], [0]], [0] * rows, backend, "bfloat16", reduction="sum"
    )
    assert y.item() == pytest.approx(rows * np.log(2), rel=1e-3 if backend == "reference" else 1e-4)
    assert_close(dweight, [[-rows / 2], [rows / 2]])


class Tied(ms.nn.Cell):
    def __init__(self, backend):
        super().__init__()
        self.table, self.backend = ms.Parameter(tensor([[1, 0], [0, 1], [1, 1]])), backend

    def construct(self, ids, labels):
        return mco.linear_cross_entropy(
            ms.ops.gather(self.table, ids, 0), self.table, labels, backend=self.backend
        )


def test_a_tied_weight_gets_both_gradients(backend, mode):
    net = Tied(backend)
    y, (grad,) = ms.value_and_grad(net, None, net.trainable_params())(
        tensor([0], "int32"), tensor([1], "int32")
    )
    assert_close(y, 1.861995, 1e-5)
    assert_close(grad, [[1.266956, -0.422319], [-0.844638, 0], [0.422319, 0]], 1e-5)


@pytest.mark.parametrize("wanted", [(0,), (0, 1)])
def test_a_weight_that_is_said_to_be_frozen(wanted, fused, mode, monkeypatch):
    monkeypatch.setattr(linear_cross_entropy_pieces, "BLOCK_TOKENS", 3)
    call = linear_cross_entropy_call([5, 8], 11, "float32", reduction="sum")

    def loss(x, weight, labels):
        return training_loss(x, weight, labels, frozen=True, mean=False, backend=fused)

    expected = call.expected_grads([np.ones(())])
    assert_within(as_arrays(ms.grad(loss, wanted)(*call.tensors())), expected[: len(wanted)], fused)


class Scaled(ms.nn.Cell):
    """The gradients of the loss times each of `constants`, and then times a tensor."""

    def __init__(self, call, backend, constants):
        super().__init__()
        self.loss, self.constants = Backward(Forward(call, backend), (0, 1)), tuple(map(ms.Tensor, constants))

    def construct(self, scale, *inputs):
        return [self.loss(each, *inputs)[1] for each in (*self.constants, scale)]


def test_only_a_gradient_known_to_be_one_goes_unscaled(device, mode):
    call = linear_cross_entropy_call([5, 8], 11, "float32")
    net = Scaled(call, device, (1.0, 3.0))
    for scale in (1.0, 0.25):
        for grads, factor in zip(net(ms.Tensor(scale), *call.tensors()), (1.0, 3.0, scale), strict=True):
            assert_within(as_arrays(grads), call.expected_grads([np.full((), factor)]), device)


def test_a_compiled_loss_is_scaled_anew_by_each_eager_backward_pass(device):
    call = linear_cross_entropy_call([5, 8], 11, "float32")
    forward = Forward(call, device)

    @ms.jit
    def loss(x, weight, labels):
        return forward(x, weight, labels)

    for scale in (1.0, 0.25, 1.0):
        grads = ms.grad(lambda *inputs, scale=scale: loss(*inputs) * scale, (0, 1))(*call.tensors())
        assert_within(as_arrays(grads), call.expected_grads([np.full((), scale)]), device)


def test_a_graph_of_the_loss_itself_makes_no_second_gradient(graph_mode):
    call = linear_cross_entropy_call([5, 8], 11, "float32")

    class Step(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.step = ms.value_and_grad(Forward(call, "cpu"), (0, 1))

        def construct(self, *inputs):
            return self.step(*inputs)

    available("cpu")
    net = Step()
    assert_within(
        as_arrays(net(*call.tensors())), call.expected() + call.expected_grads([np.ones(())]), "cpu"
    )
    assert b"Mul" not in net.get_func_graph_proto()


def test_ignored_tokens_are_not_read(backend):
    y, dx, dweight = loss_and_grads([[np.nan], [0]], [[1], [3]], [-100, 0], backend)
    assert_close(y, 0.693147)
    assert_close(dx, [[0], [1]])
    assert_close(dweight, [[0], [0]])


def test_an_ignore_index_beyond_int32_matches_no_int32_label(fused):
    y, dx, _ = loss_and_grads([[0]], [[1], [3]], [0], fused, ignore_index=2**32)
    assert_close(y, 0.693147)
    assert_close(dx, [[1]])


def test_with_every_label_ignored_the_mean_is_zero(backend):
    assert not any(y.asnumpy().any() for y in loss_and_grads([[1], [2]], [[1], [3]], [-100, -100], backend))


def test_a_label_outside_the_vocabulary_makes_that_token_nan(backend):
    y, dx, _ = loss_and_grads([[0], [0]], [[1], [3]], [2, 0], backend, reduction="none")
    assert_close(y, [np.nan, 0.693147])
    assert_close(dx, [[np.nan], [1]])


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("fused", ["emulator", "ascend"], indirect=True)
def test_uneven_slices_and_blocks(reduction, fused, mode, monkeypatch):
    monkeypatch.setattr(linear_cross_entropy_pieces, "MOST_LOGITS", 60)
    monkeypatch.setattr(linear_cross_entropy_pieces, "BLOCK_TOKENS", 4)
    options = {"reduction": reduction, "label_smoothing": 0.1, "softcap": 5.0}
    check(linear_cross_entropy_call([7, 8], 19, "float32", **options), fused)


@pytest.mark.parametrize("weight_dtype", ["bfloat16", "float16"])
def test_a_16_bit_weight_under_float32(weight_dtype, backend):
    check(linear_cross_entropy_call([7, 8], 19, "float32", weight_dtype), backend)


def test_an_eager_gradient_of_a_graph_for_any_length(fused):
    calls = [linear_cross_entropy_call([tokens, 8], 11, "float32") for tokens in (5, 4, 11)]
    forward = Forward(calls[0], fused)

    @ms.jit(dynamic=1)  # from the third shape on
    def loss(x, weight, labels):
        return forward(x, weight, labels)

    for call in calls:
        grads = ms.grad(lambda *inputs: loss(*inputs) * 0.5, (0, 1))(*call.tensors())
        assert_within(as_arrays(grads), call.expected_grads([np.full((), 0.5)]), fused)


def test_the_callers_floating_point_mode_is_kept():
    library.load("cpu").run(*linear_cross_entropy_call([3, 8], 5, "float32").launch())
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_a_transposed_weight_is_refused(mode):
    class Net(ms.nn.Cell):
        def construct(self, x, weight, labels):
            return mco.linear_cross_entropy(x, weight, labels)

    with pytest.raises(ValueError, match=re.escape("weight has shape [2, 5], but needs [2, 2], that is [V,")):
        Net()(tensor(np.ones((3, 2))), tensor(np.ones((2, 5))), tensor([0] * 3, "int32"))
