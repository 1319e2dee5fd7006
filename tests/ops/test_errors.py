"""Bad input raises at the call, names the cause, and leaves everything usable."""

import re

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco

from .checks import assert_close, tensor


def t(*shape, dtype="float32"):
    return tensor(np.ones(shape), dtype)


X, TABLE = t(2, 3, 4, 8), t(3, 8)

BAD_CALLS = [
    ("swiglu", [t(2, 3), t(2, 4)], {}, ValueError, "up has shape [2, 4], but needs [2, 3], like gate"),
    ("swiglu", [t(2, 3), t(3)], {}, ValueError, "up has shape [3], but needs [2, 3]"),
    ("swiglu", [t(2), t(2, dtype="float16")], {}, TypeError, "up has dtype float16, but needs float32"),
    ("swiglu", [t(2, dtype="float64")] * 2, {}, TypeError, "gate has dtype float64, but needs float32, float16 or"),
    ("swiglu", [t(2), 2], {}, TypeError, "up has type int, but needs to be a mindspore.Tensor"),
    ("swiglu", [None, t(2)], {}, TypeError, "gate has type NoneType"),
    ("swiglu", [t(2), t(2)], {"backend": "npu"}, ValueError, "backend is 'npu', but needs one of: auto,"),
    ("swiglu_packed", [t(2, 7)], {}, ValueError, "x has shape [2, 7], but needs an even last axis"),
    ("swiglu_packed", [t()], {}, ValueError, "x has shape [], but needs at least one axis"),
    ("swiglu_packed", [t(2, dtype="int32")], {}, TypeError, "x has dtype int32"),
    ("swiglu_packed", [t(2)], {"interleaved": "no"}, TypeError, "interleaved is 'no', but needs to be a constant"),
    ("rope", [X, TABLE, TABLE], {"layout": "BNSD"}, ValueError, "layout is 'BNSD', but needs one of: BSHD,"),
    ("rope", [X, TABLE, TABLE], {"layout": "THD"}, ValueError, "x has shape [2, 3, 4, 8], but needs 3 axes"),
    ("rope", [X, t(9, 8), t(9, 8)], {}, ValueError, "[2, 3, 1, 8] or [1, 3, 1, 8]; pass positions"),
    ("rope", [X, X, X], {}, ValueError, "cos has shape [2, 3, 4, 8], but needs [3, 8] or"),
    ("rope", [X, TABLE, t(3, 4)], {}, ValueError, "sin has shape [3, 4], but needs [3, 8], like cos"),
    ("rope", [X, t(3, 5), t(3, 5)], {}, ValueError, "needs an even last axis from 2 up to the head size, 8"),
    ("rope", [X, t(3, 10), t(3, 10)], {}, ValueError, "needs an even last axis from 2 up to the head size, 8"),
    ("rope", [X, *[t(3, 8, dtype="float16")] * 2], {}, TypeError, "cos has dtype float16, but needs float32"),
    ("rope", [X, TABLE, t(3, 8, dtype="float16")], {}, TypeError, "sin has dtype float16"),
    ("rope", [X, TABLE, TABLE, t(3)], {}, TypeError, "positions has dtype float32, but needs int32 or int64"),
    ("rope", [X, TABLE, TABLE, t(3, 2, dtype="int32")], {}, ValueError, "needs [3] or [1, 3] or [2, 3]"),
    ("rope", [X, *[t(1, 3, 8)] * 2, t(3, dtype="int32")], {}, ValueError, "two axes, [P, R], when positions"),
    ("rope_qk", [X, t(2, 5, 2, 8), TABLE, TABLE], {}, ValueError, "k has shape [2, 5, 2, 8], but needs [2, 3, 2, 8]"),
    ("rope_qk", [X, t(2, 3, 2, 8, dtype="float16"), TABLE, TABLE], {}, TypeError, "k has dtype float16"),
    ("rms_norm", [t(2, 8), t(4)], {}, ValueError, "weight has shape [4], but needs [8]"),
    ("rms_norm", [t(2, 8), t(8, dtype="float16")], {}, TypeError, "weight has dtype float16"),
    ("rms_norm", [t(2, 8), t(8)], {"eps": -1.0}, ValueError, "eps is -1"),
    ("rms_norm", [t(2, 8), t(8)], {"eps": None}, TypeError, "eps is None, but needs to be a constant float"),
    ("add_rms_norm", [t(2, 8), t(8), t(8)], {}, ValueError, "residual has shape [8], but needs [2, 8]"),
    ("swiglu_quant", [t(2, 8), t(2, 8), t(2)], {}, ValueError, "smooth has shape [2], but needs [8]"),
    ("swiglu_quant", [t(), t()], {}, ValueError, "gate has shape [], but needs at least one axis"),
    ("linear_swiglu", [t(2, 8), t(8, 4), t(8, 4)], {}, ValueError, "w_gate has shape [8, 4], but needs [8, 8]"),
    ("linear_swiglu", [t(2, 8), t(4, 8), t(5, 8)], {}, ValueError, "w_up has shape [5, 8], but needs [4, 8]"),
    ("linear_swiglu", [t(2, 8), t(4, 8), t(4, 8), t(8)], {}, ValueError, "b_gate has shape [8], but needs [4]"),
    ("linear_swiglu", [t(2, 8, dtype="float16"), t(4, 8), t(4, 8)], {}, TypeError, "w_gate has dtype float32"),
    # These options select a kernel of another name.
    ("rope", [X, TABLE, t(3, 4)], {"tail": True}, ValueError, "sin has shape [3, 4]"),
    ("rope", [X, TABLE, None], {"inverse": True}, TypeError, "sin has type NoneType"),
    ("rope_qk", [X, X, TABLE, TABLE], {"tail": True, "backend": "npu"}, ValueError, "backend is 'npu'"),
    ("rms_norm_rope_qk", [X, X, t(8), t(8), TABLE, TABLE], {"tail": True, "eps": None}, TypeError, "eps is None"),
    ("rms_norm", [t(2, 8), t(4)], {"offset": 1.0}, ValueError, "weight has shape [4]"),
    ("add_rms_norm", [t(2, 8), t(8), t(8)], {"offset": 1.0}, ValueError, "residual has shape [8]"),
    ("swiglu", [t(2), t(3)], {"limit": 7.0}, ValueError, "up has shape [3]"),
    ("swiglu_packed", [t(7)], {"limit": 7.0}, ValueError, "x has shape [7]"),
]  # fmt: skip


class Net(ms.nn.Cell):
    def __init__(self, name, options):
        super().__init__()
        self.function, self.options = getattr(mco, name), options

    def construct(self, *inputs):
        return self.function(*inputs, **self.options)


@pytest.mark.parametrize(("name", "inputs", "options", "error", "message"), BAD_CALLS)
def test_bad_input(name, inputs, options, error, message, mode):
    with pytest.raises(error, match=f"{name}: .*{re.escape(message)}"):
        Net(name, options)(*inputs)


def test_every_input_is_checked(make_call):
    call = make_call("float32", 3)
    for index in call.float_inputs:
        for bad in (tensor(call.inputs[index], "float64"), call.inputs[index]):
            inputs = [bad if i == index else x for i, x in enumerate(call.tensors())]
            with pytest.raises(TypeError, match=r"has (dtype float64|type ndarray), but needs"):
                call.function(*inputs, **call.options)


def test_the_layer_stays_usable(backend, mode):
    layer = mco.SwiGLU(backend)
    with pytest.raises(ValueError, match="swiglu: up has shape"):
        layer(t(1), t(2))
    assert_close(layer(t(1), t(1)), [0.731059])


def test_a_dynamic_graph_checks_each_call(fused, graph_mode):
    layer = mco.SwiGLU(fused)
    layer.set_inputs(*[ms.Tensor(shape=[None], dtype=ms.float32)] * 2)
    assert_close(layer(t(2), t(2)), [0.731059] * 2)
    with pytest.raises(RuntimeError, match=re.escape("swiglu: up has shape [2], but needs [3]")):
        layer(t(3), t(2)).asnumpy()
    # MindSpore never runs that compiled graph again, but the process goes on.
    assert_close(mco.SwiGLU(fused)(t(1), t(1)), [0.731059])


def test_a_dynamic_graphs_error_names_the_function_and_not_its_variant(fused, graph_mode):
    layer = mco.SwiGLU(fused, limit=7.0)
    layer.set_inputs(*[ms.Tensor(shape=[None], dtype=ms.float32)] * 2)
    with pytest.raises(RuntimeError, match=re.escape("swiglu: up has shape [2], but needs [3]")):
        layer(t(3), t(2)).asnumpy()


def test_arrays_and_unhashable_options_are_named():
    with pytest.raises(TypeError, match="swiglu: gate has type ndarray"):
        mco.swiglu(np.ones(2, np.float32), t(2))
    with pytest.raises(TypeError, match="linear_swiglu: x has type list"):
        mco.linear_swiglu([1.0], t(1, 1), t(1, 1))
    with pytest.raises(TypeError, match=re.escape("rms_norm: eps is [1]")):
        mco.rms_norm(t(2), t(2), [1])
