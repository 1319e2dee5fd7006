"""Kinds of fault that other softmaxes have shipped. The values are float64 arithmetic."""

import re

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops.ops.losses import pieces as linear_cross_entropy_pieces
from ms_custom_ops.ops.losses.log_probs import head_log_probs
from ms_custom_ops.specs.log_probs import log_probs_call
from ms_custom_ops.verify.calls import as_arrays

from .checks import assert_close, assert_within, check, tensor


def of_logits(logits, labels, backend, result, dtype="float32", **options):
    """One of the two results, and its gradient. The weight is the identity, so x is the logits."""
    weight = tensor(np.eye(len(logits[0])), dtype)

    def function(x):
        return mco.log_probs(x, weight, tensor(labels, "int64"), backend=backend, **options)[result]

    return ms.value_and_grad(function)(tensor(logits, dtype))


def test_logits_far_below_zero(backend):
    logits, tolerance = [[-200, -201, -203]], 2e-5 if backend == "reference" else 2e-6
    entropy, dlogits = of_logits(logits, [1], backend, 1)
    assert_close(entropy, [0.713866], tolerance)
    assert_close(dlogits, [[-0.257362, 0.164818, 0.092544]], tolerance)
    assert_close(of_logits(logits, [1], backend, 0)[0], [-1.349012], tolerance)
    for result, value in enumerate([-2.129109, 0.380067]):
        assert_close(of_logits(logits, [1], backend, result, temperature=0.5)[0], [value], tolerance)


def test_a_confident_label_keeps_its_gradient_in_bfloat16(backend):
    _, dlogits = of_logits([[0, 8]], [1], backend, 0, "bfloat16")
    assert_close(dlogits, [[-3.3535e-4, 3.3535e-4]], 2e-6)

    def loss(logits):
        return mco.cross_entropy(logits, tensor([1], "int32"), backend=backend)

    assert_close(ms.grad(loss)(tensor([[0, 8]], "bfloat16")), [[3.3535e-4, -3.3535e-4]], 2e-6)


@pytest.mark.parametrize("result", [0, 1])
def test_an_ignored_token_gives_zero_and_a_label_outside_nan(result, backend):
    values, dlogits = of_logits([[np.nan, 0], [0, 0], [0, 0]], [-100, 2, 0], backend, result)
    assert_close(values, [0, np.nan, [-0.693147, 0.693147][result]])
    assert_close(dlogits, [[0, 0], [np.nan] * 2, [[0.5, -0.5], [0, 0]][result]])
    assert not np.signbit(values.asnumpy()[0])


@pytest.mark.parametrize("fused", ["emulator", "ascend"], indirect=True)
def test_uneven_slices(fused, mode, monkeypatch):
    monkeypatch.setattr(linear_cross_entropy_pieces, "MOST_LOGITS", 50)
    check(log_probs_call([7, 8], 19, "float32", temperature=2.0), fused)


@pytest.mark.parametrize("wanted", [(0,), (0, 1)])
def test_a_weight_that_is_said_to_be_frozen(wanted, device, mode):
    call = log_probs_call([5, 8], 11, "float32")

    def both(x, weight, labels):
        return head_log_probs(x, weight, labels, temperature=1.0, frozen=True, backend=device)

    expected = call.expected_grads([np.ones(5)] * 2)
    assert_within(as_arrays(ms.grad(both, wanted)(*call.tensors())), expected[: len(wanted)], device)


def test_a_16_bit_weight_under_float32(backend):
    check(log_probs_call([7, 8], 19, "float32", "bfloat16"), backend)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"temperature": 0}, ValueError, "temperature is 0.000000, but needs to be from 1e-30 to 1e30"),
        ({"temperature": None}, TypeError, "temperature is None, but needs to be a constant float"),
        ({"ignore_index": 0.5}, TypeError, "ignore_index is 0.5, but needs to be a constant int"),
    ],
)
def test_bad_input(options, error, message, mode):
    class Net(ms.nn.Cell):
        def construct(self, x, weight, labels):
            return mco.log_probs(x, weight, labels, **options)

    with pytest.raises(error, match=f"log_probs: {re.escape(message)}"):
        Net()(*log_probs_call([2, 4], 3, "float32").tensors())
