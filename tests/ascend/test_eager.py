"""What eager calls ask of CANN."""

import json
import os
import subprocess
import sys

import mindspore as ms
import numpy as np
from mindspore import mint

import ms_custom_ops as mco
from ms_custom_ops._mindspore import synchronize

from ..llama.models import tiny, token_ids
from .stand_in import counters, device


def test_a_call_is_planned_once_and_never_waits():
    rows = ms.Tensor(np.random.default_rng(0).standard_normal((9, 3, 24), np.float32)) * 1
    weight = ms.Tensor(np.ones(24, np.float32)) * 1

    def asked(steps):
        synchronize()
        before = counters.read()
        synchronize()
        idle = counters.read()
        results = [mco.rms_norm(rows[step], weight, 0.25) for step in steps]  # at another address each time
        synchronize()
        return results, {
            name: count - 2 * idle[name] + before[name] for name, count in counters.read().items()
        }

    assert asked([0])[1] == {"plans": 1, "launches": 1, "aclop_launches": 0, "waits": 0}
    results, counts = asked(range(9))
    assert counts == {"plans": 0, "launches": 9, "aclop_launches": 0, "waits": 0}
    x = rows.asnumpy().astype(np.float64)
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25)
    np.testing.assert_allclose([y.asnumpy() for y in results], expected, rtol=1e-5)


def test_the_benchmark_times_the_host_on_an_idle_stand_in():
    command = [
        sys.executable,
        "-m",
        "ms_custom_ops",
        "bench",
        "--only",
        "host_work",
        "--rounds",
        "1",
        "--json",
    ]
    printed = subprocess.check_output(command, env={**os.environ, "STAND_IN_IDLE": "1"})
    assert [len(target["ratios"]) for target in json.loads(printed)["targets"]] == [3, 3, 1, 1]


def test_what_the_benchmark_compares_with_computes_a_step():
    logits = ms.Parameter(np.zeros((2, 4), np.float32))
    labels = ms.Tensor([1, -100], ms.int64)
    loss, gradients = ms.value_and_grad(
        lambda: mint.nn.functional.cross_entropy(logits, labels), None, [logits]
    )()
    mint.optim.AdamW([logits], lr=0.5, weight_decay=0.0)(gradients)
    np.testing.assert_allclose(loss.asnumpy(), np.log(4), rtol=1e-6)
    np.testing.assert_allclose(logits.asnumpy(), [[-0.5, 0.5, -0.5, -0.5], [0] * 4], rtol=1e-5)


def test_an_optimiser_copies_no_gradient_of_our_model_and_any_other_once():
    model, ids = tiny(), ms.Tensor(token_ids(1, 4))
    assert all(x.is_contiguous() for x in ms.grad(model, None, model.trainable_params())(ids, ids))
    weight = ms.Parameter(np.zeros((2, 3), np.float32))
    optimizer, gradient = mco.AdamW([weight], 0.5), ms.Tensor([[1.0, -1.0]] * 3) * 1
    synchronize()
    with device.recording() as launches:
        optimizer([gradient.T])
        np.testing.assert_allclose(weight.asnumpy(), [[-0.5] * 3, [0.5] * 3], rtol=1e-5)
        assert [name for name, _ in launches()].count("aclnnInplaceCopy") == 1
