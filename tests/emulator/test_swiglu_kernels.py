"""The SwiGLU kernels against float64, on shapes that stress their tiling, on several chips."""

import ml_dtypes
import numpy as np
import pytest

from ms_custom_ops.backends import library

DTYPES = ["float32", "float16", "bfloat16"]
SHAPES = [(0, 8), (3, 0), (1, 1), (2, 7), (5000, 3), (423, 92), (3, 768), (1, 11008), (7, 20011)]


def run_all(form, dy, gate, up):
    """y, dgate and dup, through the operators of one form."""
    run = library.load("emulator").run
    if form == "separate":
        return run("swiglu", [gate, up]) + run("swiglu_grad", [dy, gate, up])
    interleaved = form == "interleaved"
    rows, width = gate.shape
    x = np.stack([gate, up], 2 if interleaved else 1).reshape(rows, 2 * width)
    (y,) = run("swiglu_packed", [x], [interleaved])
    (dx,) = run("swiglu_packed_grad", [dy, x], [interleaved])
    return [y, dx[:, 0::2], dx[:, 1::2]] if interleaved else [y, dx[:, :width], dx[:, width:]]


def check(form, dy, gate, up, assert_within_bound):
    y, dgate, dup = run_all(form, dy, gate, up)
    dy, gate, up = (x.astype(np.float64) for x in (dy, gate, up))
    sigmoid, complement = 1 / (1 + np.exp(-gate)), 1 / (1 + np.exp(gate))
    assert_within_bound(y, gate * sigmoid * up)
    assert_within_bound(dup, gate * sigmoid * dy)
    assert_within_bound(dgate, dy * up * sigmoid, dy * up * sigmoid * gate * complement)


@pytest.fixture(params=["separate", "halves", "interleaved"])
def form(request):
    return request.param


@pytest.mark.parametrize("dtype", DTYPES)
def test_awkward_shapes(form, dtype, soc, assert_within_bound):
    random = np.random.default_rng(0)
    for shape in SHAPES:
        check(form, *(random.normal(0, 3, shape).astype(dtype) for _ in range(3)), assert_within_bound)


def test_every_gate_up_to_where_exp_overflows(form, assert_within_bound):
    gate = np.linspace(-88, 120, 200_001, dtype=np.float32)[None]
    check(form, np.ones_like(gate), gate, np.full_like(gate, 1000), assert_within_bound)


@pytest.mark.parametrize("dtype", DTYPES)
def test_finite_inputs_give_no_nan(form, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    values = np.array([-largest, -200, -89, -1.278, 0, 2.4, 89, 200, largest]).astype(dtype)
    for result in run_all(form, *(x.reshape(1, -1) for x in np.meshgrid(values, values, values))):
        assert not np.isnan(result.astype(np.float32)).any()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_inf_and_nan_get_through(form, dtype, bad):
    dy, gate, up = np.where(np.eye(3), bad, 1).astype(dtype)[:, None]
    finite = [np.isfinite(x.astype(np.float32))[0].tolist() for x in run_all(form, dy, gate, up)]
    assert finite == [[True, False, False], [False, False, False], [False, False, True]]
