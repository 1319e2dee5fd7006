"""A compiled graph reads the right elements whatever it was given before. Also run on MindSpore 2.7.1."""

import os
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

import ms_custom_ops as mco
from ms_custom_ops.backends import views

from ..test_process import python
from .stand_in.device import recording
from .test_launch import assert_close, normal, swiglu

WHOLE, UP = normal(3, 4, 4), normal(4, 4, seed=1)


@pytest.fixture(autouse=True)
def _no_view_yet():
    views._viewed.clear()


def in_turn():
    """Tensors with their values: each kind of view, followed by a plain tensor on the device or the host."""
    whole = ms.Tensor(WHOLE) * 1
    yield whole[0] * 1, WHOLE[0]
    for view in (lambda x: x[1], lambda x: x[2].T, lambda x: x[0]):
        yield view(whole), view(WHOLE)
        yield whole[2] * 1, WHOLE[2]
        yield view(whole), view(WHOLE)
        yield ms.Tensor(UP), UP


def ours_and_built_in(x, up):
    return mco.swiglu(x, up), ops.matmul(x, up), mco.swiglu(x.reshape(2, 8), up.reshape(2, 8)).reshape(4, 4)


class Net(nn.Cell):
    def construct(self, pair):
        return ours_and_built_in(pair[0], pair[1])


@pytest.mark.parametrize("compiler", ["jit", "graph mode"])
def test_arguments(compiler):
    net, compiled = Net(), ms.jit(ours_and_built_in)
    for x, values in in_turn():
        if compiler == "graph mode":
            ms.set_context(mode=ms.GRAPH_MODE)
            results = net(ms.mutable((x, ms.Tensor(UP))))
            ms.set_context(mode=ms.PYNATIVE_MODE)
        else:
            results = compiled(x, ms.Tensor(UP))
        for result, expected in zip(
            results, (swiglu(values, UP), values @ UP, swiglu(values, UP)), strict=True
        ):
            assert_close(result, expected)


class Captured(nn.Cell):
    def __init__(self):
        super().__init__()
        self.gate = mco.SwiGLU()

    def construct(self, x, up, labels):
        product = ops.matmul(x, up)
        return self.gate(x, up), mco.linear_cross_entropy(x, up, labels, reduction="none"), product


def test_bytecode_capture_runs_eagerly():
    cell, up, labels = Captured(), ms.Tensor(UP), ms.Tensor([0, 1, 2, 3])
    plain = up * 1

    def layer(x):
        return cell.gate(ops.matmul(x, up), up)

    @ms.jit(capture_mode="bytecode")
    def twice(first, second):
        return layer(first), layer(second)

    with pytest.warns(UserWarning, match="such functions run eagerly"):
        for result, values in zip(twice(plain.T, plain), (UP.T, UP), strict=True):  # within the first call
            assert_close(result, swiglu(values @ UP, UP))
        for x, values in list(in_turn())[1:]:
            net = ms.jit(cell, capture_mode="bytecode")  # each finds the graphs of the one before
            gated, losses, product = net(x, up, labels)
            assert_close(product, values @ UP)
            assert_close(gated, swiglu(values, UP))
            assert_close(losses, np.log(np.exp(values @ UP.T).sum(1)) - np.diag(values @ UP.T))
            gradient = ms.grad(net, 1, has_aux=True)(x, up, labels)[0]
            assert_close(gradient, swiglu(values, 1))


LOADING = """
import mindspore as ms, numpy as np, pytest
import ms_custom_ops as mco

ms.set_context(mode=ms.GRAPH_MODE)
values = np.arange(16, dtype=np.float32).reshape(4, 4) / 8
x = ms.Tensor(values) * 1

def check(net, given, values):
    np.testing.assert_allclose(net(given, given).asnumpy(), values**2 / (1 + np.exp(-values)), 1e-5)

for view in (x.T, ms.ops.stack([x, x])[1]):
    unguarded = ms.nn.GraphCell(ms.load("gate.mindir"))
    check(unguarded, x, values)
    with pytest.raises(RuntimeError, match="aclnnMcoSwiglu"):
        check(unguarded, view, values)

with pytest.raises(RuntimeError, match="aclnnMcoSumOfSquares"):
    ms.nn.GraphCell(ms.load("step.mindir"))(x, x.T).asnumpy()

mco.guard_against_views()
step = ms.nn.GraphCell(ms.load("step.mindir"))
step(x, x.T)
np.testing.assert_allclose(step(x, x).asnumpy(), 0.09 * values.T + 0.1 * values, 1e-5)
guarded = ms.nn.GraphCell(ms.load("gate.mindir"))
check(guarded, x.T, values.T)
check(guarded, x, values)
"""


class Step(nn.Cell):
    """The gradients reach the kernels as a list."""

    def __init__(self):
        super().__init__()
        self.optimizer = mco.AdamW([ms.Parameter(ms.Tensor(UP), name) for name in "ab"], 1e-2)

    def construct(self, first, second):
        self.optimizer((first, second))
        return self.optimizer.moment1[1] * 1


def test_a_loaded_graph_refuses_views_until_it_is_guarded(graph_mode):
    for name, net in (("gate", mco.SwiGLU()), ("step", Step())):
        ms.export(net, ms.Tensor(UP), ms.Tensor(UP), file_name=name, file_format="MINDIR")
    Path("script.py").write_text(LOADING)
    done = python("script.py", PYTHONPATH=os.environ["PYTHONPATH"])
    assert done.returncode == 0, done.stderr
    for name in ("swiglu", "sum_of_squares"):  # MindSpore logs the reason, and raises at the launch
        assert f"{name}: an input is a view" in done.stderr


def test_gradients_that_enter_a_backward_graph():
    compiled = ms.jit(ours_and_built_in)

    def two_results(x, up):
        return compiled(x, up)[:2]

    grad = ops.GradOperation(get_all=True, sens_param=True)(two_results)
    for x, values in in_turn():
        assert_close(grad(x, ms.Tensor(UP), (x, x))[1], swiglu(values, values) + values.T @ values)


def test_nothing_is_copied_and_writes_arrive():
    @ms.jit
    def add_gate(x, up):
        x.add_(mco.swiglu(up, up))
        return up

    whole, plain = ms.Tensor(WHOLE) * 1, ms.Tensor(UP) * 1
    add_gate(whole[1], ms.Tensor(UP)).asnumpy()
    with recording() as launches:
        add_gate(plain, ms.Tensor(UP))
        ms.runtime.synchronize()
        names = [name for name, _ in launches()]
    assert names == ["aclnnMcoSwiglu", "aclnnInplaceAdd"]
    assert_close(whole, WHOLE + np.eye(3)[1, :, None, None] * swiglu(UP, UP))
    assert_close(plain, UP + swiglu(UP, UP))
