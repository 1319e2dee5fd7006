"""Every operator's values and gradients against float64, through MindSpore."""

import dataclasses

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops.verify import calls
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays

from .checks import assert_within, check, check_forward

# n scales the axes that change between batches.
CALLS = {
    "swiglu": lambda d, n=3: calls.swiglu_call([2, n, 92], d),
    "packed": lambda d, n=3: calls.swiglu_packed_call([2, n, 37], d),
    "packed_interleaved": lambda d, n=3: calls.swiglu_packed_call([n, 37], d, interleaved=True),
    "rope": lambda d, n=3: calls.rope_call(2, n, [3], 20, d, table_dtype=d),
    "rope_qk": lambda d, n=3: calls.rope_call(
        2, n, [4, 2], 22, d, layout="BHSD", positions="BS", rotary_dim=12
    ),
    "rms_norm": lambda d, n=3: calls.rms_norm_call([2, n, 92], d),
    "add_rms_norm": lambda d, n=3: calls.rms_norm_call([n, 92], d, residual=True, weight_dtype="float32"),
    "linear_swiglu": lambda d, n=3: calls.linear_swiglu_call([2, n, 40], 23, d),
    "linear_swiglu_biases": lambda d, n=3: calls.linear_swiglu_call([n, 40], 23, d, biases=(True, True)),
}


@pytest.fixture(params=CALLS)
def make_call(request):
    return CALLS[request.param]


def test_values_and_gradients(make_call, dtype, backend, mode):
    check(make_call(dtype), backend)


def test_under_jit(make_call, backend):
    call = make_call("float32")
    net = Backward(Forward(call, backend), call.float_inputs)

    @ms.jit
    def step(dout, *inputs):
        return net(dout, *inputs)

    check(call, backend, step)


@pytest.mark.parametrize("unknown", ["lengths", "all_lengths", "rank"])
def test_one_graph_serves_every_shape(make_call, unknown, fused, graph_mode):
    first, second = make_call("float32", 3), make_call("float32", 7)

    def symbolic(a, b):
        if a is None:
            return None
        shape = [
            x if x == y and unknown == "lengths" else None for x, y in zip(a.shape, b.shape, strict=True)
        ]
        return ms.Tensor(shape=None if unknown == "rank" else shape, dtype=getattr(ms, a.dtype.name))

    net = Differentiated(first, fused)
    net.set_inputs(*map(symbolic, first.inputs, second.inputs))
    for call in (first, second):
        outputs = call.expected()
        ones = [np.ones(y.value.shape) for y in outputs]
        assert_within(as_arrays(net(*call.tensors())), outputs + call.expected_grads(ones), fused)
    assert len(net.compile_cache) == 1


class Differentiated(ms.nn.Cell):
    """Outputs, and the gradients of their sum."""

    def __init__(self, call, backend):
        super().__init__()
        self.step = ms.value_and_grad(Forward(call, backend), call.float_inputs)

    def construct(self, *inputs):
        return self.step(*inputs)


def test_empty_batch(make_call, dtype, fused, mode):
    check(make_call(dtype, 0), fused)


@pytest.mark.parametrize(
    "call",
    [
        calls.swiglu_call([], "float32"),
        calls.swiglu_call([2, 1, 3, 1, 2, 3], "float32"),
        calls.swiglu_packed_call([3, 0], "float32"),
        calls.rms_norm_call([5], "float32"),
        calls.rope_call(2, 3, [0, 2], 8, "float32"),
        calls.rope_call(2, 3, [2], 7, "float32", rotary_dim=6),
        calls.linear_swiglu_call([9], 5, "float32", biases=(False, True)),
    ],
    ids=lambda call: f"{call.name}{list(call.inputs[0].shape)}",
)
def test_unusual_shapes(call, fused, mode):
    check(call, fused)


def rope_forms():
    for layout in ("BSHD", "BHSD", "SBHD"):
        like_x = layout.replace("H", "1").replace("D", "R")
        for tables in ("SR", "1SR", "BSR", like_x, like_x.replace("B", "1")):
            yield {"layout": layout, "tables": tables}
        for positions in ("S", "1S", "BS"):
            yield {"layout": layout, "positions": positions, "position_dtype": "int64"}
    for form in ({"tables": "TR"}, {"tables": "T1R"}, {"positions": "T"}):
        yield {"layout": "THD", **form}


@pytest.mark.parametrize("form", list(rope_forms()), ids=lambda form: "-".join(form.values()))
@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_forms(form, interleaved, backend):
    # With batch == seq, a mixed-up axis passes every shape check.
    check(
        calls.rope_call(3, 3, [2, 1], 12, "float32", interleaved=interleaved, rotary_dim=8, **form), backend
    )
    check(calls.rope_call(2, 5, [3], 8, "float32", interleaved=interleaved, **form), backend)


@pytest.mark.parametrize("layout", ["BSHD", "BHSD", "SBHD", "THD"])
def test_rope_layouts_in_a_graph(layout, backend, graph_mode):
    check(calls.rope_call(2, 5, [3, 1], 8, "float32", layout=layout, interleaved=True), backend)


@pytest.mark.parametrize("smooth", [False, True])
def test_swiglu_quant(smooth, dtype, backend, mode):
    call = calls.swiglu_quant_call([2, 3, 92], dtype, dtype if smooth else None)
    call.inputs[0][0, 0] = 0
    call.inputs[0][0, 1, 5], call.inputs[1][0, 2, 7] = np.nan, np.inf
    q, scale = as_arrays(Forward(call, backend)(*call.tensors()))
    assert (q.dtype, scale.dtype) == (np.int8, np.float32)
    assert scale[0, 0] == 0 and not q[0, 0].any()
    assert not np.isfinite(scale[0, 1:]).any()
    expected_q, expected_scale = call.expected()
    assert_within([scale], [expected_scale], backend)
    assert np.abs(q[1] - expected_q.value[1]).max() <= 0.501


def test_views(make_call, backend):
    call = make_call("float32")

    def view(x):
        if x is None or x.ndim == 1:
            return x if x is None else ms.Tensor(np.repeat(x, 2))[::2]
        return ms.Tensor(np.ascontiguousarray(x.swapaxes(0, -1))).swapaxes(0, -1)

    outputs = as_arrays(Forward(call, backend)(*map(view, call.inputs)))
    assert_within(outputs, call.expected(), backend)


@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_non_finite_inputs_reach_the_results(make_call, bad, fused):
    call = make_call("float16")
    for index in call.float_inputs:
        inputs = list(call.inputs)
        inputs[index] = inputs[index].copy()
        inputs[index].flat[1] = bad
        check_forward(dataclasses.replace(call, inputs=inputs), fused)
