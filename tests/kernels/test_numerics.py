"""The edges of the number formats."""

import numpy as np
import pytest

from ms_custom_ops import specs

from .engines import CPU_ENGINES, ENGINES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, on casting inf and NaN


def every_value(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype)


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_gate(engine, dtype):
    gate = every_value(dtype)
    for up, dy in ([np.ones(2**16, dtype)] * 2, [specs.normal([2**16], dtype, seed, 0.3) for seed in (1, 2)]):
        engine.check("swiglu", [gate, up])
        engine.check("swiglu_grad", [dy, gate, up])


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_float32_gates_across_the_exponentials_range(engine):
    gate = np.linspace(-120, 120, 200_001, dtype=np.float32)
    engine.check("swiglu", [gate, np.ones_like(gate)])
    engine.check("swiglu_grad", [np.ones_like(gate), gate, np.ones_like(gate)])


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_finite_inputs_give_no_nan(engine):
    sizes = np.array([0, 1e-45, 1e-38, 1, 2.4, 88, 104, 1e19, 3.4e38], np.float32)
    dy, gate, up = np.meshgrid(*[np.concatenate([sizes, -sizes])] * 3)
    for result in engine.run("swiglu", [gate, up]) + engine.run("swiglu_grad", [dy, gate, up]):
        assert not np.isnan(result).any()


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_results_are_rounded_once_to_nearest_even(engine, dtype):
    """With x = 1 and sin = 0, RoPE only rounds its float32 table: here every tie and its neighbours."""
    values = every_value(dtype)
    values = values[: np.argmax(np.isinf(values.astype(np.float32)))]
    low, high = values[:-1], values[1:]
    tie = ((low.astype(np.float64) + high.astype(np.float64)) / 2).astype(np.float32)
    even = np.where(np.arange(len(low)) % 2 == 0, low.view(np.uint16), high.view(np.uint16)).view(dtype)
    cos = np.stack([np.nextafter(tie, np.float32(0)), tie, np.nextafter(tie, np.float32(np.inf)), tie], -1)
    inputs = [np.ones((len(cos), 1, 4), dtype), cos, np.zeros_like(cos), np.zeros(1, np.int32)]
    (y,) = engine.run("rope", inputs, (3, False, False, False))
    for column, expected in enumerate([low, even, high]):
        np.testing.assert_array_equal(y[:, 0, column].view(np.uint16), expected.view(np.uint16))


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_nan_with_a_full_payload_stays_nan(engine, dtype):
    cos = np.array([[0x7FFFFFFF, 0xFFFFFFFF]], np.uint32).view(np.float32)
    inputs = [np.ones((1, 1, 2), dtype), cos, np.zeros_like(cos), np.zeros(1, np.int32)]
    assert np.isnan(engine.run("rope", inputs, (3, False, False, False))[0].astype(np.float32)).all()


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize(("size", "eps"), [(1e30, 1e-6), (1e-25, 1e-6), (1e-25, 0.0)])
def test_rms_norm_of_values_whose_squares_leave_float32(engine, size, eps):
    x, weight, dy = (
        specs.normal([3, 50], "float32", 0, size),
        specs.normal([50], "float32", 1),
        specs.normal([3, 50], "float32", 2),
    )
    engine.check("rms_norm", [x, weight], [eps])
    engine.check("rms_norm_grad", [dy, x, weight], [eps])


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_rms_norm_of_a_long_row_of_equal_values(engine):
    """Rounding errors of a running sum then all lean the same way."""
    engine.check("rms_norm", [np.full((1, 300_001), 1.1, np.float32), np.ones(300_001, np.float32)], [1e-6])


@pytest.mark.parametrize("engine", CPU_ENGINES, ids=str)
def test_quantising_a_row_with_a_subnormal_scale_does_not_wrap(engine):
    up = np.array([[1, -1, 0.5, 0]], np.float32) * np.float32(2.0**-148)  # the scale rounds down to 2^-149
    q, _ = engine.run("swiglu_quant", [np.full((1, 4), 64, np.float32), up, np.zeros(1, np.float32)], [False])
    assert q[0, 0] == 127 and q[0, 1] == -127 and q[0, 3] == 0
