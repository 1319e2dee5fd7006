"""Every operator's values and gradients against float64, through MindSpore."""

import dataclasses
import itertools

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops import specs
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays
from ms_custom_ops.verify.selftest import MODES

from .checks import assert_within, check, check_forward

UNUSUAL = [call for spec in specs.families().values() for call in spec.unusual()]


def test_values_and_gradients(make_call, dtype, backend):
    check(make_call(dtype, 3), backend)


# Compiling is what these tests spend their time on, and the arithmetic is that of PyNative mode. bfloat16 has
# the fewest built-in operators, and test_under_jit compiles float32.
def test_values_and_gradients_in_a_graph(make_call, device, graph_mode):
    check(make_call("bfloat16", 3), device)


@pytest.mark.parametrize(
    ("backend", "dtype"),
    [("cpu", "float16"), ("ascend", "float16"), ("emulator", "bfloat16"), ("reference", "bfloat16")],
    indirect=True,
)
def test_other_graphs(family_call, dtype, backend, graph_mode):
    check(family_call(dtype, 3), backend)


def jitted(net):
    @ms.jit
    def step(*inputs):
        return net(*inputs)

    return step


@pytest.mark.parametrize("backend", ["cpu", "ascend", "reference"], indirect=True)
def test_under_jit(family_call, backend):
    check(family_call("float32", 3), backend, jitted)


def test_an_eager_gradient_of_a_compiled_call(family_call, device):
    def inside(net):
        return Backward(jitted(net.forward), net.positions) if isinstance(net, Backward) else jitted(net)

    check(family_call("float32", 3), device, inside)


@pytest.mark.parametrize("unknown", ["lengths", "all_lengths", "rank"])
def test_one_graph_serves_every_shape(family_call, unknown, device, graph_mode):
    first, second = family_call("float32", 3), family_call("float32", 7)

    def symbolic(a, b):
        if a is None:
            return None
        shape = [
            x if x == y and unknown == "lengths" else None for x, y in zip(a.shape, b.shape, strict=True)
        ]
        return ms.Tensor(shape=None if unknown == "rank" else shape, dtype=getattr(ms, a.dtype.name))

    net = (Differentiated if first.differentiable else Forward)(first, device)
    net.set_inputs(*map(symbolic, first.inputs, second.inputs))
    for call in (first, second):
        outputs = call.expected()
        ones = [np.ones(y.value.shape) for y in outputs]
        grads = call.expected_grads(ones) if call.differentiable else []
        assert_within(as_arrays(net(*call.tensors())), outputs + grads, device)
    assert len(net.compile_cache) == 1


class Differentiated(ms.nn.Cell):
    """Outputs, and the gradients of their sum."""

    def __init__(self, call, backend):
        super().__init__()
        self.step = ms.value_and_grad(Forward(call, backend), call.float_inputs)

    def construct(self, *inputs):
        return self.step(*inputs)


def test_empty_batch(make_call, dtype, device):
    check(make_call(dtype, 0), device)


def test_empty_batch_in_a_graph(family_call, device, graph_mode):
    check(family_call("bfloat16", 0), device)


@pytest.mark.parametrize("call", UNUSUAL, ids=lambda call: f"{call.name}{list(call.inputs[0].shape)}")
@pytest.mark.parametrize(
    ("fused", "mode"), [*itertools.product(["cpu", "ascend"], MODES), ("emulator", "pynative")], indirect=True
)
def test_unusual_shapes(call, fused, mode):
    check(call, fused)


def test_views(make_call, backend):
    call = make_call("float32", 3)

    def view(x):
        if x is None or x.ndim == 1:
            return x if x is None else ms.Tensor(np.repeat(x, 2))[::2]
        return ms.Tensor(np.ascontiguousarray(x.swapaxes(0, -1))).swapaxes(0, -1)

    outputs = as_arrays(Forward(call, backend)(*map(view, call.inputs)))
    assert_within(outputs, call.expected(), backend)


@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_non_finite_inputs_reach_the_results(make_call, bad, fused):
    call = make_call("float16", 3)
    for index in call.float_inputs:
        inputs = list(call.inputs)
        inputs[index] = inputs[index].copy()
        inputs[index].flat[1] = bad
        check_forward(dataclasses.replace(call, inputs=inputs), fused)
