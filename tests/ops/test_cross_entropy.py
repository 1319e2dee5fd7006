"""Kinds of fault that other losses have shipped, and the loss's options. The values are float64 arithmetic."""

import re

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops.specs.cross_entropy import cross_entropy_call

from ..test_process import script
from .checks import assert_close, check, tensor
from .test_values import Differentiated

INF = np.inf


def loss_and_grad(logits, labels, backend, **options):
    def loss(x):
        return mco.cross_entropy(x, tensor(labels, "int64"), backend=backend, **options)

    return ms.value_and_grad(loss)(tensor(logits))


@pytest.mark.parametrize(
    ("logits", "label", "options", "loss", "grad"),
    [
        ([1, 2, 3, 4], 0, {"label_smoothing": 0.1}, 3.290190, [-0.892941, 0.062144, 0.211883, 0.618914]),
        ([0, -200], 0, {"label_smoothing": 0.1}, 10, [0.05, -0.05]),
        ([-5, -4, -3], 0, {"softcap": 2}, 1.170364, [-0.018342, 0.022933, 0.065986]),
        ([-INF, -INF, 1, 2], 2, {}, 1.313262, [0, 0, -0.731059, 0.731059]),
        ([-INF] * 40_000 + [1, 2], 40_000, {}, 1.313262, [0] * 40_000 + [-0.731059, 0.731059]),
        ([-INF, 0], 0, {}, INF, [-1, 1]),
        ([-INF, 0], 0, {"label_smoothing": 1.0}, INF, [-0.5, 0.5]),
        ([-3.4e38, 3.4e38], 1, {}, 0, [0, 0]),
    ],
    ids=[
        "smoothing",
        "underflow",
        "capped tail",
        "masked",
        "masked tiles",
        "masked label",
        "uniform",
        "huge",
    ],
)
def test_known_values(logits, label, options, loss, grad, backend):
    y, dx = loss_and_grad([logits], [label], backend, **options)
    tolerance = 2e-5 if backend == "reference" else 2e-6
    assert_close(y, loss, tolerance)
    assert_close(dx[0], grad, tolerance)


def test_with_every_label_ignored_the_mean_is_zero(backend):
    y, dx = loss_and_grad([[1, np.nan], [INF, 2]], [-100, -100], backend)
    assert y.item() == 0 and not dx.asnumpy().any()


def test_sums_accumulate_over_micro_batches(backend):
    (a, da), (b, db) = (
        loss_and_grad(logits, [0] * len(logits), backend, reduction="sum")
        for logits in ([[0, 0]] * 3, [[0, 2]])
    )
    assert_close((a + b) / 4, 1.051592)
    assert_close(ms.ops.concat([da, db]) / 4, [[-0.125, 0.125]] * 3 + [[-0.220199, 0.220199]])


@pytest.mark.parametrize("label", [-1, 2, 2**32, -(2**63)])
def test_a_label_outside_the_vocabulary_makes_only_that_token_nan(label, backend):
    y, dx = loss_and_grad([[0, 0]] * 3, [0, label, -100], backend, reduction="none")
    assert_close(y, [0.693147, np.nan, 0])
    assert_close(dx, [[-0.5, 0.5], [np.nan] * 2, [0, 0]])


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_bad_label_is_reported_once(device):
    done = script(
        """
        for backend in ("cpu", "emulator"):
            for label in (-100, 9, -4):
                mco.cross_entropy(ones(1, 5), ms.Tensor([label]), backend=backend).asnumpy()
        """
    )
    warnings = [line for line in done.stderr.splitlines() if "ms_custom_ops warning" in line]
    assert len(warnings) == 2 and all("label 9" in line and "V = 5" in line for line in warnings)


def test_a_large_vocabulary(backend):
    check(cross_entropy_call([3, 256_000], "float32"), backend)


@pytest.mark.parametrize("backend", ["cpu", "reference"], indirect=True)
def test_the_loss_stays_float32_under_amp(backend, mode):
    class Net(ms.nn.Cell):
        def construct(self, logits, labels):
            return mco.cross_entropy(logits, labels, backend=backend)

    # The sum, 240,000, is beyond float16.
    y = Net().to_float(ms.float16)(tensor([[0, 60000]] * 4, "float16"), tensor([0] * 4, "int32"))
    assert (y.dtype, y.item()) == (ms.float32, 60000)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"labels": tensor([0, 0])}, TypeError, "labels has dtype float32, but needs int32 or int64"),
        ({"labels": tensor([[0], [0]], "int32")}, ValueError, "labels has shape [2, 1], but needs [2], like"),
        ({"logits": tensor(1)}, ValueError, "logits has shape [], but needs at least one axis"),
        ({"reduction": "avg"}, ValueError, "reduction is 'avg', but needs one of: mean, sum, none"),
        ({"label_smoothing": 1.5}, ValueError, "label_smoothing is 1.5"),
        ({"softcap": 0}, ValueError, "softcap is 0, but needs to be from"),
        ({"softcap": INF}, ValueError, "softcap is inf"),
        ({"softcap": "30"}, TypeError, "softcap is '30'"),
        ({"ignore_index": 0.5}, TypeError, "ignore_index is 0.5, but needs to be a constant int"),
        ({"ignore_index": 2**62}, ValueError, "but needs to be from -2**53 to 2**53"),
    ],
)
def test_bad_input(changes, error, message, mode):
    options = {"logits": tensor([[1, 2]] * 2), "labels": tensor([0, 0], "int32"), **changes}
    inputs = options.pop("logits"), options.pop("labels")

    class Net(ms.nn.Cell):
        def construct(self, logits, labels):
            return mco.cross_entropy(logits, labels, **options)

    with pytest.raises(error, match=f"cross_entropy: .*{re.escape(message)}"):
        Net()(*inputs)


def test_a_dynamic_graph_takes_an_empty_batch(device, graph_mode):
    net = Differentiated(cross_entropy_call([2, 5], "float32"), device)
    net.set_inputs(ms.Tensor(shape=[None, 5], dtype=ms.float32), ms.Tensor(shape=[None], dtype=ms.int32))
    for rows, loss in ((2, 1.609438), (0, 0)):
        assert_close(net(tensor(np.ones((rows, 5))), tensor(np.zeros(rows), "int32"))[0], loss)
