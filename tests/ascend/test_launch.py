"""From a Python call, through MindSpore's Ascend plugin and op_host, to the kernel. Also run on MindSpore 2.7.1."""

import os
import subprocess
import sys

import mindspore as ms
import numpy as np
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.backends import ascend_package


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def swiglu(gate, up):
    gate = gate.astype(np.float64)
    return gate / (1 + np.exp(-gate)) * up


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.asnumpy(), expected, rtol=1e-5, atol=1e-5)


def test_a_view_leaves_nothing_behind_for_the_next_call():
    """CANN's executors keep the strides and the offset of the tensors that they were made for."""
    whole, up = normal(3, 4, 4), normal(4, 4, seed=1)
    on_device = ms.Tensor(whole) * 1
    views = [lambda x: x[0].T, lambda x: x[0], lambda x: x[2], lambda x: x[1], lambda x: x[1].T]
    for view in views:
        assert_close(mco.swiglu(view(on_device), ms.Tensor(up)), swiglu(view(whole), up))
        assert_close(mco.swiglu_packed(view(on_device)), swiglu(*np.split(view(whole), 2, -1)))


class Projection(nn.Cell):
    def construct(self, x, w_gate, w_up, b_gate, b_up):
        return mco.linear_swiglu(x, w_gate, w_up, b_gate, b_up)


def test_attributes_of_one_type_survive_many_shapes(mode):
    """Before 2.10, MindSpore hands out pointers into a vector that moves as it grows."""
    weights = [normal(*shape, seed=seed) for seed, shape in enumerate([(6, 8), (6, 8), (6,), (6,)])]
    net, tensors = Projection(), [ms.Tensor(weight) for weight in weights]
    if mode == "graph":
        net.set_inputs(ms.Tensor(shape=[None, 8], dtype=ms.float32), *tensors)
    for rows in range(1, 17):
        x = normal(rows, 8).astype(np.float64)
        expected = swiglu(x @ weights[0].T + weights[2], x @ weights[1].T + weights[3])
        assert_close(net(ms.Tensor(x, ms.float32), *tensors), expected)


def test_eager_calls_compile_no_graph(monkeypatch):
    """A jit cache would hold each Parameter's identity, and so miss in every layer of every step."""
    monkeypatch.delattr(ms.common.api._JitExecutor, "compile")
    x = normal(3, 8).astype(np.float64)
    for seed in range(3):
        weight = ms.Parameter(ms.Tensor(normal(8, seed=seed)))
        y, dweight = ms.value_and_grad(mco.rms_norm, None, weight)(ms.Tensor(x, ms.float32), weight, 0.25)
        normalised = x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25)
        assert_close(y, normalised * weight.asnumpy())
        assert_close(dweight, normalised.sum(0))


LATE_IMPORT = """
import mindspore as ms
x = ms.Tensor([1.0], ms.float32) * 2
x.asnumpy()
import ms_custom_ops as mco
print(f"{mco.swiglu(x, x).item():.4f}")
"""


def run_late(search_path):
    environment = {**os.environ, ascend_package.SEARCH_PATH: search_path, "PATH": ""}
    return subprocess.run(
        [sys.executable, "-c", LATE_IMPORT], env=environment, capture_output=True, text=True
    )


def test_a_late_import_is_refused_and_the_advice_works_without_a_compiler():
    assert f"{ascend_package.SEARCH_PATH}={ascend_package.location()}" in run_late("").stderr
    assert run_late(str(ascend_package.location())).stdout.split()[-1] == "3.5232"
