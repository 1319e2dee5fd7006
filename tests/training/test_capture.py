"""Every operator, with its gradients, in each way that MindSpore captures and stores a graph."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays

from ..ops.checks import COMPILED, SMALL, assert_within, check

# Each way takes about a second for an operator, so only `fullgraph` tries every family by default.
QUICK = ("rope_qk", "add_rms_norm_offset", "cross_entropy")
LABELS = [label if label in QUICK else pytest.param(label, marks=pytest.mark.slow) for label in SMALL]


def with_the_whole_graph(net):
    @ms.jit(fullgraph=True)
    def step(*inputs):
        return net(*inputs)

    return step


@pytest.mark.parametrize("label", COMPILED)
def test_fullgraph(label):
    check(SMALL[label]("float32", 3), "cpu", with_the_whole_graph)


@pytest.mark.parametrize("label", LABELS)
def test_strict_syntax(label, graph_mode):
    ms.set_context(jit_syntax_level=ms.STRICT)
    try:
        check(SMALL[label]("float32", 3), "cpu")
    finally:
        ms.set_context(jit_syntax_level=ms.LAX)


@pytest.mark.parametrize("label", LABELS)
def test_bytecode(label):
    def captured(net):
        forward = net.forward if isinstance(net, Backward) else net
        function, options = forward.function, forward.options

        def call(*inputs):
            return function(*inputs, **options)

        # MindSpore files captures under the code object, and would overlook a new key in `options`.
        call.__code__ = call.__code__.replace()
        step = ms.jit(call, capture_mode="bytecode")

        return Backward(step, net.positions) if isinstance(net, Backward) else step

    check(SMALL[label]("float32", 3), "cpu", captured)


class OfTensors(nn.Cell):
    """A call whose arguments are its inputs that are not None."""

    def __init__(self, call):
        super().__init__()
        self.forward = Forward(call, "cpu")
        given = iter(range(len(call.inputs)))
        self.places = tuple(None if x is None else next(given) for x in call.inputs)

    def construct(self, *tensors):
        return self.forward(*[None if i is None else tensors[i] for i in self.places])


@pytest.mark.parametrize("label", LABELS)
def test_mindir_with_dynamic_shapes(label, graph_mode):
    calls = [SMALL[label]("float32", n) for n in (3, 5)]
    first, second = ([x for x in call.tensors() if x is not None] for call in calls)
    varying = [
        a
        if a.shape == b.shape
        else ms.Tensor(
            shape=[m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)], dtype=a.dtype
        )
        for a, b in zip(first, second, strict=True)
    ]
    ms.export(OfTensors(calls[0]), *varying, file_name="net", file_format="MINDIR")
    loaded = nn.GraphCell(ms.load("net.mindir"))
    for call, tensors in zip(calls, (first, second), strict=True):
        assert_within(as_arrays(loaded(*tensors)), call.expected(), "cpu")


def test_jvp_needs_the_reference_backend():
    x = ms.Tensor([1.0])

    def fused(x):
        return mco.swiglu(x, x)

    def unfused(x):
        return mco.swiglu(x, x, backend="reference")

    with pytest.raises(RuntimeError, match="bprop not defined"):
        ms.jvp(fused, x, x)
    sigmoid = 1 / (1 + np.exp(-1))
    assert float(ms.jvp(unfused, x, x)[1]) == pytest.approx(sigmoid * (3 - sigmoid), rel=1e-5)
