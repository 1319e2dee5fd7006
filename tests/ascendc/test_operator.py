"""A user's kernel inside MindSpore."""

import copy

import mindspore as ms
import numpy as np
import pytest

from . import kernels
from .kernels import Options, ShiftTiling, site_of

X = np.arange(128, dtype=np.float32).reshape(2, 64)


@pytest.fixture(params=["eager", "graph"])
def staged(request):
    return ms.jit if request.param == "graph" else lambda function: function


def times(kernel, factor, bprop=None, mistake=0):
    return kernel.operator(lambda x, y: (x.size // 64, x, y, factor, 0, Options(mistake)), bprop=bprop)


def test_two_operators_of_one_kernel_keep_their_own_gradients(scale, staged):
    twice_back, fivefold_back = times(scale, 2), times(scale, 5)

    def twice_bprop(x, out, dout):
        return (twice_back(dout),)

    def fivefold_bprop(x, out, dout):
        return (fivefold_back(dout),)

    twice, fivefold = times(scale, 2, twice_bprop), copy.deepcopy(times(scale, 5, fivefold_bprop))

    def loss(a, b):
        return (twice(a) * fivefold(b)).sum()

    da, db = staged(ms.grad(loss, (0, 1)))(ms.Tensor(X), ms.Tensor(X + 1))
    np.testing.assert_array_equal(da.asnumpy(), 10 * (X + 1))
    np.testing.assert_array_equal(db.asnumpy(), 10 * X)


def test_several_outputs_bfloat16_and_a_tiling_key(shift, staged):
    operator = shift.operator(
        lambda x, y, same: (1, x, y, same, None, ShiftTiling(x.size, (0.5, 8))),
        out_shape=lambda x: (x, x),
        out_dtype=lambda x: (ms.float32, x),
        tiling_key=lambda x, y, same: 1 if len(x) == 2 else 27,
    )

    def run(x):
        y, same = operator(x.astype(ms.bfloat16))
        return y, same.astype(ms.float32)

    for x, added in ((X, 0.5), (X.T.copy(), 8)):
        y, same = staged(run)(ms.Tensor(x))
        np.testing.assert_array_equal(y.asnumpy(), x + added)
        np.testing.assert_array_equal(same.asnumpy(), x)


def test_a_view_arrives_with_its_own_values(scale):
    np.testing.assert_array_equal(times(scale, 2)(ms.Tensor(X).T).asnumpy(), 2 * X.T)


def test_faults_reach_the_caller(scale):
    with pytest.raises(RuntimeError, match=site_of("Muls(")):
        times(scale, 2, mistake=kernels.NO_BARRIER)(ms.Tensor(X)).asnumpy()
    with pytest.raises(RuntimeError, match=r"\[unwritten\]"):
        scale.operator(lambda x, y: (1, x, y, 1, 0, Options()))(ms.Tensor(X)).asnumpy()
    with pytest.raises(ValueError, match="leave out an output"):
        scale.operator(lambda x, y: (2, x, y.copy(), 1, 0, Options()))(ms.Tensor(X)).asnumpy()


def test_wrong_tensors_are_refused(scale):
    x = ms.Tensor(X)
    with pytest.raises(TypeError, match="takes 1 tensors, not 2"):
        times(scale, 2)(x, x).asnumpy()
    with pytest.raises(ValueError, match="takes fixed shapes with an axis and an element"):
        times(scale, 2)(ms.Tensor(1.0)).asnumpy()
    with pytest.raises(TypeError, match="needs a parameter for each tensor"):
        scale.operator(lambda *tensors: tensors)
