"""The RMSNorm and quantising kernels against float64, on shapes that stress their tiling."""

import numpy as np
import pytest

from ms_custom_ops import specs
from ms_custom_ops.backends import library

# The activations' dtype, and the weight's.
BUILDS = [
    ("float32", "float32"),
    ("float16", "float32"),
    ("float16", "float16"),
    ("bfloat16", "float32"),
    ("bfloat16", "bfloat16"),
]
RMS_NORMS = [name for name in specs.families()["rms_norm"].kernels if "offset" not in name]  # one body
SCHEMAS = {name: library.load("emulator").schemas[name] for name in [*RMS_NORMS, "swiglu_quant"]}
ACTIVATIONS = {
    name: len(schema.inputs) - 1 for name, schema in SCHEMAS.items()
}  # the inputs before the weight
# Many rows in a tile, rows too far apart for a repeat stride, and rows in chunks.
SHAPES = [(0, 8), (0, 20011), (3, 0), (1,), (2, 7), (3500, 3), (423, 92), (50, 576), (50, 2100), (3, 20011)]
SHAPES += [(1301, 64), (77, 320)]  # short rows, which are reduced block by block
SHAPES += [(900, 128), (301, 256)]  # head-sized rows, in tiles on either side of kLargeTile


def run(name, inputs, attr):
    return library.load("emulator").run(name, inputs, [attr])


def normal_inputs(name, shape, dtype="float32", weight_dtype="float32"):
    random = np.random.default_rng(0)
    activations = [random.normal(0, 3, shape).astype(dtype) for _ in range(ACTIVATIONS[name])]
    return [*activations, random.normal(1, 0.5, shape[-1]).astype(weight_dtype)]


def check(name, inputs, attr):
    results = run(name, inputs, attr)
    excess = [e.excess(a) for e, a in zip(specs.expected(name, inputs, [attr]), results, strict=True)]
    assert max(excess) <= 1, (inputs[0].shape, excess)


def positions_of_x(name):
    """Where x and the residual are among the inputs."""
    return range(SCHEMAS[name].inputs.index("x"), ACTIVATIONS[name])


def attribute(name, flag):
    """The one attribute: a flag, or else eps."""
    return flag if SCHEMAS[name].attrs[0][1] == "bool" else 1e-6


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("build", BUILDS, ids="-".join)
def test_awkward_shapes(name, build, soc):
    for shape in SHAPES:
        check(name, normal_inputs(name, shape, *build), attribute(name, True))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_million_equal_columns(name):
    inputs = [np.full_like(x, 1.1) for x in normal_inputs(name, (1, 1_000_003))]
    check(name, inputs, attribute(name, False))


@pytest.mark.slow
def test_wide_rows_in_several_runs():
    check("rms_norm_grad", normal_inputs("rms_norm_grad", (48 * 32 + 5, 6100)), 1e-6)


@pytest.mark.slow
def test_long_rows_in_several_runs(monkeypatch):
    monkeypatch.setenv("MS_CUSTOM_OPS_SOC", "Ascend910B4")
    check("rms_norm_grad", normal_inputs("rms_norm_grad", (40 * 32 + 5, 5200), "bfloat16"), 1e-6)


def test_long_rows_that_load_two_bands_ahead(monkeypatch):
    monkeypatch.setenv("MS_CUSTOM_OPS_SOC", "Ascend910B4")
    check("rms_norm_grad", normal_inputs("rms_norm_grad", (601, 1024), "bfloat16"), 1e-6)


def test_dweight_of_many_equal_rows():
    check("rms_norm_grad", [np.full_like(x, 1.1) for x in normal_inputs("rms_norm_grad", (420_000, 2))], 0.3)


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("width", [100, 1024, 2500, 13000])
def test_a_row_depends_on_neither_the_batch_nor_the_chip(name, width, monkeypatch):
    *activations, weight = normal_inputs(name, (200_000 // width, width))
    whole = run(name, [*activations, weight], 1)[0]
    monkeypatch.setenv("MS_CUSTOM_OPS_SOC", "Ascend910B4")
    alone = run(name, [*(x[-1:] for x in activations), weight], 1)[0]
    assert alone.tobytes() == whole[-1].tobytes()


@pytest.mark.parametrize("name", RMS_NORMS)
@pytest.mark.parametrize(
    ("width", "dtype"),
    [(64, "float32"), (256, "float32"), (1000, "float32"), (1100, "bfloat16"), (13000, "float32")],
)
def test_a_row_is_the_same_when_its_core_starts_again(name, width, dtype):
    """A row whose squares overflow makes its core redo all of its rows, guarded."""
    inputs = normal_inputs(name, (100, width), dtype)
    x = inputs[positions_of_x(name)[0]]
    x *= np.geomspace(1e-5, 1e5, 100, dtype=np.float32)[:, None]
    before = run(name, inputs, 1e-12)[0]
    x[1::7] *= np.float32(1e25)
    after = run(name, inputs, 1e-12)[0]
    others = np.arange(100) % 7 != 1
    assert after[others].tobytes() == before[others].tobytes()
    check(name, inputs, 1e-12)


@pytest.mark.parametrize("name", RMS_NORMS)
@pytest.mark.parametrize("width", [92, 1100, 20011])
@pytest.mark.parametrize(
    ("dtype", "sizes"),
    [("float16", [1e-6, 3e3]), ("bfloat16", [1e-30, 1e-20, 1e20, 1e36]), ("float32", [1e-36, 1e36])],
)
def test_squares_that_leave_the_range(name, width, dtype, sizes):
    inputs = normal_inputs(name, (2 * len(sizes), width), dtype)
    # Every other row grows from chunk to chunk.
    growth = np.stack([np.ones(width), np.geomspace(1e-3, 1, width)] * len(sizes))
    for i in positions_of_x(name):
        inputs[i] = (inputs[i].astype(np.float64) * growth * np.repeat(sizes, 2)[:, None]).astype(dtype)
    for eps in (0, 2.0**-20, 2.0**-120):
        check(name, inputs, eps)


@pytest.mark.parametrize("name", RMS_NORMS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_an_eps_that_overflows_when_summed(name, dtype):
    check(name, normal_inputs(name, (2, 1100), dtype), 2.0**126)


@pytest.mark.parametrize("name", RMS_NORMS)
@pytest.mark.parametrize("width", [92, 1100])
def test_a_row_of_zeros_and_an_eps_whose_inverse_overflows(name, width):
    inputs = normal_inputs(name, (2, width), "float16")
    for x in inputs[:-1]:
        x[0] = 0
    check(name, inputs, 2.0**-130)


@pytest.mark.parametrize("name", RMS_NORMS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("width", [92, 1100, 20011])
def test_inf_and_nan_get_through_and_zeros_stay_finite(name, dtype, width):
    for index in range(ACTIVATIONS[name]):
        inputs = normal_inputs(name, (4, width), dtype)
        inputs[index][[0, 1, 2], [0, 5, -1]] = np.inf, np.nan, -np.inf
        for i in positions_of_x(name):
            inputs[i][3] = 0
        check(name, inputs, 1e-6)


def quantise(y):
    """Through a gate of 128, whose SiLU is exactly 128."""
    up = np.asarray(y, np.float32) / 128
    return run("swiglu_quant", [np.full_like(up, 128), up, np.zeros(1, np.float32)], False)


def test_quant_rounds_once_to_even():
    # Rounding through float16 would turn the last two into ties.
    q, scale = quantise([[127, 0.5, 1.5, 2.5, -2.5, -126.5, 100.501, 101.499]])
    assert (q.tolist(), scale.tolist()) == ([[127, 0, 2, 2, -2, -126, 101, 101]], [1])


@pytest.mark.parametrize("width", [3, 13000, 60000])
def test_quant_of_special_rows(width):
    y = np.zeros((7, width))
    y[1:, -3:] = [
        [1, np.inf, 2],
        [1, np.nan, 2],
        *np.outer([2.0**-110, 2.0**-128, 2.0**-142, 2.0**120], [-4, 1, 3]),
    ]
    q, scale = quantise(y)
    assert not q[:3].any() and not q[:, :-3].any()
    assert scale[0] == 0 and not np.isfinite(scale[1:3]).any()
    assert q[3:, -3:].tolist() == [[-127, 32, 95]] * 4
    np.testing.assert_array_equal(scale[3:], (np.abs(y[3:]).max(1) / 127).astype(np.float32))


@pytest.mark.parametrize("width", [11008, 28672, 60000])
def test_quant_of_wide_rows(width):
    for smoothed in (False, True):
        check("swiglu_quant", normal_inputs("swiglu_quant", (2, width), "bfloat16"), smoothed)
