"""Clamped SwiGLU and GeGLU as their users call them, against values worked out in float64."""

import pickle

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco

# The arguments, gate and up, then y, dgate and dup. The second element is at both limits.
GPT_OSS = (
    {"alpha": 1.702, "limit": 7, "up_offset": 1},
    [[8, 7, -8, 1], [2, -7, 2, 9]],
    [
        [20.99986, -41.99972, -2.929929e-5, 6.766366],
        [0, -6.000438, -4.620491e-5, 8.542237],
        [6.999953, 6.999953, -9.766429e-6, 0],
    ],
)
DEEPSEEK_V4 = (
    {"limit": 10.0},
    [[11, 10, -11, 1], [2, -10, 2, 12]],
    [
        [19.99909, -99.99546, -3.674313e-4, 7.310586],
        [0, -10.00409, -3.340223e-4, 9.276705],
        [9.999546, 9.999546, -1.837156e-4, 0],
    ],
)
backends = pytest.mark.parametrize("backend", ["cpu", "emulator", "reference"])


def assert_gives(function, inputs, expected, backend):
    y, grads = ms.value_and_grad(function, (0, 1))(*map(ms.Tensor, np.float32(inputs)))
    actual = [x.asnumpy() for x in (y, *grads)]
    np.testing.assert_allclose(actual, expected, rtol=1e-4 if backend == "reference" else 3e-6)


@backends
@pytest.mark.parametrize(("options", "inputs", "expected"), [GPT_OSS, DEEPSEEK_V4], ids=["gpt-oss", "V4"])
def test_clamped_swiglu_in_every_form(options, inputs, expected, backend):
    def halves(gate, up):
        return mco.swiglu_packed(ms.ops.concat((gate, up)), **options, backend=backend)

    def interleaved(gate, up):
        x = ms.ops.stack((gate, up), -1).reshape(-1)
        return mco.swiglu_packed(x, interleaved=True, **options, backend=backend)

    for function in (pickle.loads(pickle.dumps(mco.SwiGLU(backend, **options))), halves, interleaved):
        assert_gives(function, inputs, expected, backend)


@backends
def test_geglu_is_the_tanh_form(backend):
    expected = [[-0.00727478, 1.682384], [-0.02316833, 2.165928], [-0.00363739, 0.841192]]
    assert_gives(mco.GeGLU(backend), [[-3, 1], [2, 2]], expected, backend)


def test_layers_with_different_limits_keep_their_own_gradients_in_one_graph():
    first, second = mco.SwiGLU(**GPT_OSS[0]), mco.SwiGLU(**DEEPSEEK_V4[0])

    def both(gate, up):
        return ms.ops.concat((first(gate[:4], up[:4]), second(gate[4:], up[4:])))

    inputs, expected = (np.concatenate((GPT_OSS[i], DEEPSEEK_V4[i]), 1) for i in (1, 2))
    assert_gives(ms.jit(both, fullgraph=True), inputs, expected, "cpu")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"limit": 0}, ValueError, "limit is 0, but needs to be at least 1e-30, or None"),
        ({"limit": float("nan")}, ValueError, "limit is nan"),
        ({"alpha": -1}, ValueError, "alpha is -1, but needs to be a positive number"),
        ({"up_offset": float("inf")}, ValueError, "up_offset is inf, but needs to be finite"),
        ({"limit": "7"}, TypeError, "limit is '7', but needs to be a constant float"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        mco.swiglu(ms.Tensor([1.0]), ms.Tensor([1.0]), **options)
