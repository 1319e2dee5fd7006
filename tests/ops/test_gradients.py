"""How gradients are wired, beyond their values."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops import specs
from ms_custom_ops.runtime.ascend_bprop import with_attribute_arguments
from ms_custom_ops.specs.rope import rope_call, rotate
from ms_custom_ops.specs.swiglu import swiglu_packed_call
from ms_custom_ops.specs.swiglu_quant import swiglu_quant_call
from ms_custom_ops.verify import float64
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays, as_dout

from .checks import SMALL, assert_close, assert_within, tensor

CALLS = [make("float32", 3) for make in SMALL.values()]


class Both(nn.Cell):
    def __init__(self, *nets):
        super().__init__()
        self.nets = nn.CellList(list(nets))

    def construct(self, dout, *inputs):
        return [net(dout, *inputs) for net in self.nets]


@pytest.mark.parametrize(
    "variants",
    [
        [swiglu_packed_call([3, 8], "float32", interleaved) for interleaved in (False, True)],
        [rope_call(3, 3, [3], 8, "float32", layout=layout) for layout in ("BSHD", "BHSD", "SBHD")],
        [rope_call(1, 3, [2], 8, "float32", interleaved=interleaved) for interleaved in (False, True)],
    ],
    ids=["packing", "layout", "pairing"],
)
def test_variants_in_one_graph_keep_their_own_bprops(variants, device, graph_mode):
    """A graph gives primitives that look alike the same bprop, silently."""
    net = Both(*[Backward(Forward(call, device), call.float_inputs) for call in variants])
    douts = variants[0].douts()
    for call, results in zip(variants, net(as_dout(douts), *variants[0].tensors()), strict=True):
        assert_within(as_arrays(results), call.expected() + call.expected_grads(douts), device)


class OneOutput(nn.Cell):
    def __init__(self, forward, index):
        super().__init__()
        self.forward, self.index = forward, index

    def construct(self, *inputs):
        return self.forward(*inputs)[self.index]


@pytest.mark.parametrize("used", [0, 1])
@pytest.mark.parametrize(
    "call",
    [call for call in CALLS if call.differentiable and len(call.returns) == 2],
    ids=lambda call: call.name,
)
def test_an_unused_output(call, used, device, mode):
    douts = call.douts()
    douts[1 - used][...] = 0
    net = Backward(OneOutput(Forward(call, device), used), call.float_inputs)
    grads = as_arrays(net(ms.Tensor(douts[used]), *call.tensors()))[1:]
    assert_within(grads, call.expected_grads(douts), device)


class LearnedAngles(nn.Cell):
    def __init__(self, angles, backend):
        super().__init__()
        self.angles, self.backend = ms.Parameter(angles), backend

    def construct(self, x):
        return mco.rope(x, ms.ops.cos(self.angles), ms.ops.sin(self.angles), backend=self.backend)


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("backend", ["cpu", "ascend", "reference"], indirect=True)
def test_tables_computed_from_a_parameter_learn(recompute, backend, mode):
    x, angles = specs.normal([2, 3, 2, 8], "float32", 0), specs.normal([3, 8], "float32", 1)
    net = LearnedAngles(ms.Tensor(angles), backend)
    if recompute:
        net.recompute()
    (grad,) = ms.grad(net, None, net.trainable_params())(ms.Tensor(x))
    x, angles = float64.widened([x, angles])
    expected = -np.sin(angles) * x.sum((0, 2)) + np.cos(angles) * rotate(x, False).sum((0, 2))
    assert_close(grad, expected, 1e-5)


def test_a_graph_pays_nothing_for_table_gradients_that_it_does_not_ask_for(device, graph_mode):
    call = rope_call(2, 3, [2, 1], 8, "float32", positions="BS")

    def operators(positions):
        net = Backward(Forward(call, device), positions)
        net(as_dout(call.douts()), *call.tensors())
        return net.get_func_graph_proto()

    assert b"UnsortedSegmentSum" in operators((0, 1, 2, 3))
    assert b"UnsortedSegmentSum" not in operators((0, 1))


def test_pynative_mode_pays_nothing_either(fused, monkeypatch):
    monkeypatch.delattr(ms.ops, "unsorted_segment_sum")
    call = rope_call(2, 3, [2], 8, "float32")
    x, cos, sin, _ = call.tensors()
    dx = ms.grad(lambda x: mco.rope(x, cos, sin, backend=fused))(x)
    assert_within([dx.asnumpy()], call.expected_grads([np.ones(x.shape)])[:1], fused)


def test_swiglu_quant_refuses_gradients(backend, mode):
    call = swiglu_quant_call([2, 8], "float32")
    with pytest.raises(RuntimeError, match="swiglu_quant is for inference"):
        ms.grad(OneOutput(Forward(call, backend), 1))(*call.tensors())


def test_the_ascend_adapter_drops_attribute_arguments(mode):
    def bprop(x, weight, _out, dout):
        return dout * weight, dout * x

    adapted = with_attribute_arguments(bprop, 2, (0.5, True))

    class Net(nn.Cell):
        def construct(self, x, weight):
            return adapted(x, weight, 0.5, True, x, x)

    grads = Net()(tensor([2.0]), tensor([3.0]))
    assert len(grads) == 4
    assert_close(grads[0], [6])
    assert_close(grads[1], [4])
