"""Tensors that an operator writes, and tensors that have no data yet."""

import dataclasses

import mindspore as ms
import numpy as np
import pytest
from mindspore.common.initializer import initializer
from mindspore.nn.utils import no_init_parameters

import ms_custom_ops as mco
from ms_custom_ops.backends import library
from ms_custom_ops.runtime import dispatch


@pytest.fixture
def gate_is_written(monkeypatch):
    schemas = library.load("cpu").schemas
    monkeypatch.setitem(schemas, "swiglu", dataclasses.replace(schemas["swiglu"], written=["gate"]))
    dispatch.forget_kernels()
    dispatch._primitive.cache_clear()
    yield
    dispatch.forget_kernels()
    dispatch._primitive.cache_clear()


def test_a_graph_keeps_a_call_that_only_writes(gate_is_written, graph_mode):
    class Write(ms.nn.Cell):
        def construct(self, x, y):
            mco.swiglu(x, y)
            return x + 1

    cell = Write()
    cell(ms.Tensor([1.0]), ms.Tensor([2.0]))
    assert b"McoSwiglu" in cell.get_func_graph_proto()


@pytest.mark.parametrize("view", [lambda x: x.T, lambda x: x[:, 1], lambda x: x[0], lambda x: x[1]])
def test_an_eager_write_to_a_view_is_refused(view, gate_is_written):
    whole = ms.Tensor(np.ones((2, 2), np.float32))
    part = view(whole)
    with pytest.raises(ValueError, match="swiglu: gate is written in place, so it cannot be a view"):
        mco.swiglu(part, part)
    assert mco.swiglu(whole, whole.T).shape == (2, 2)


def ones(*shape):
    return ms.Tensor(np.ones(shape, np.float32))


def empty_tensor():
    return initializer("ones", [2, 2])


def empty_parameter():
    with no_init_parameters():
        return ms.Parameter(empty_tensor(), name="weight")


@pytest.mark.parametrize("backend", ["cpu", "emulator", "reference"])
@pytest.mark.parametrize("empty", [empty_tensor, empty_parameter])
def test_an_uninitialized_input_is_refused(empty, backend):
    calls = {
        "rms_norm: x": lambda: mco.rms_norm(empty(), ones(2), backend=backend),
        "swiglu: up": lambda: mco.swiglu(ones(2, 2), empty(), backend=backend),
        "rope: sin": lambda: mco.rope(ones(1, 2, 1, 2), ones(2, 2), empty(), backend=backend),
        "linear_swiglu: w_up": lambda: mco.linear_swiglu(ones(2), ones(2, 2), empty(), backend=backend),
    }
    for argument, call in calls.items():
        with pytest.raises(RuntimeError, match=f"{argument} is uninitialized.*init_data"):
            call()


def test_a_refusal_leaves_no_error_for_a_later_call():
    for _ in range(500):  # it would be a race with MindSpore's own thread
        with pytest.raises(RuntimeError, match="x is uninitialized"):
            mco.rms_norm(empty_parameter(), ones(2))
        assert float(ones(1) + 1) == 2


def test_a_parameter_whose_value_is_still_being_computed_is_taken():
    weight, large = empty_parameter(), ones(2048, 2048)
    weight.assign_value((large @ large)[:2, :2] / 2048)
    np.testing.assert_allclose(mco.swiglu(weight, weight).asnumpy(), 1 / (1 + np.exp(-1)), rtol=1e-6)


@pytest.mark.parametrize(
    "fill", [lambda p: p.init_data(), lambda p: p.set_data(ones(2, 2)), lambda p: p.assign_value(ones(2, 2))]
)
def test_a_parameter_that_has_been_filled_is_taken(fill):
    weight = empty_parameter()
    fill(weight)
    np.testing.assert_allclose(mco.swiglu(weight, weight).asnumpy(), 1 / (1 + np.exp(-1)), rtol=1e-6)


def test_a_layer_initializes_its_own_weight(mode):
    with no_init_parameters():
        norm = mco.RMSNorm(2, 0.0)
    np.testing.assert_allclose(norm(ones(2)).asnumpy(), 1, rtol=1e-6)
