"""Clamped SwiGLU and GeGLU at the edges of the number formats and of the limit."""

import numpy as np
import pytest

from ms_custom_ops import specs

from .engines import ENGINES

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # NumPy's, on casting inf and NaN
    pytest.mark.parametrize("engine", ENGINES, ids=str),
]
variants = pytest.mark.parametrize(
    ("kernel", "attrs"),
    [("geglu", ()), ("swiglu_clamped", (1.702, 7.0, 1.0)), ("swiglu_clamped", (0.3, np.inf, 0.0))],
    ids=["geglu", "gpt-oss", "no limit"],
)


def check(engine, kernel, attrs, dy, gate, up):
    return engine.check(kernel, [gate, up], attrs) + engine.check(f"{kernel}_grad", [dy, gate, up], attrs)


@variants
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_value(engine, kernel, attrs, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    dy, other = (specs.normal([2**16], dtype, seed, 0.2) for seed in (1, 2))
    check(engine, kernel, attrs, dy, every, other)
    check(engine, kernel, attrs, dy, other, every)


@variants
def test_float32_gates_across_the_exponentials_range(engine, kernel, attrs):
    gate = np.linspace(-7, 7, 50_001, dtype=np.float32) ** 3
    check(engine, kernel, attrs, np.ones_like(gate), gate, np.ones_like(gate))


@variants
def test_finite_inputs_give_no_nan(engine, kernel, attrs):
    sizes = np.array([0, 1e-45, 1e-38, 1, 1.4, 10, 52, 88, 104, 1e13, 1e19, 3.4e38], np.float32)
    dy, gate, up = np.meshgrid(*[np.concatenate([sizes, -sizes])] * 3)
    for result in engine.run(kernel, [gate, up], attrs) + engine.run(f"{kernel}_grad", [dy, gate, up], attrs):
        assert not np.isnan(result).any()


@pytest.mark.parametrize("limit", [1e-30, 0.1, 7, 8, 1e30])
def test_the_gradient_stops_at_the_first_float_past_the_limit(engine, limit):
    at = np.float32(limit)
    edge = np.array([np.nextafter(at, np.float32(0)), at, np.nextafter(at, np.float32(np.inf))])
    ones = np.ones(3, np.float32)
    for up in (edge, -edge):
        dgate, dup = engine.run("swiglu_clamped_grad", [ones, edge, up], (1.0, limit, 0.0))
        assert (dgate != 0).tolist() == (dup != 0).tolist() == [True, True, False]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_limit_near_the_largest_float(engine, dtype):
    """The slope times the clamped up overflows, though the gradient does not."""
    values = np.array([3.38e38, -3.38e38, 1e38, 2.4, -0.5], dtype)
    gate, up = (x.ravel() for x in np.meshgrid(values, values))
    for dy in (0, 0.25):
        engine.check("swiglu_clamped_grad", [np.full_like(gate, dy), gate, up], (1.0, 3.3e38, 0.0))


def test_a_clamp_does_not_hide_an_overflow_from_loss_scaling(engine):
    dy, big = np.float16([np.inf]), np.float16([100])
    assert not np.isfinite(engine.run("swiglu_clamped_grad", [dy, big, big], (1.0, 7.0, 0.0))).any()


@variants
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_clamped_or_huge_input_beside_a_non_finite_one(engine, kernel, attrs, dtype):
    values = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 9, -9, -1.28, 0.5], dtype)
    gate, up = (x.ravel() for x in np.meshgrid(values, values))
    for dy in (0, 0.25):
        check(engine, kernel, attrs, np.full_like(gate, dy), gate, up)
