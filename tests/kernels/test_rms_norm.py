"""RMSNorm's kernels, on every instruction set and in the emulator."""

import numpy as np
import pytest

from ms_custom_ops import specs
from ms_custom_ops.specs.rms_norm import rms_norm_call

from .engines import CPU_ENGINES, ENGINES


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("width", [2, 64, 1000])
@pytest.mark.parametrize("size", [2.0**-149, 1e-40, 2.0**-127, 1e-36, 3e38])
def test_rows_at_the_ends_of_the_range(engine, width, size):
    """Where the scale itself is no float32."""
    x, weight = np.zeros((3, width), np.float32), specs.normal([width], "float32", 0)
    x[0, 0], x[1], x[2] = size, -size, 1
    engine.check("rms_norm", [x, weight], [0])
    dy = specs.normal(x.shape, "float32", 1, 2.0**-40 if size < 1 else 2.0**40)  # so that dx is in range
    engine.check("rms_norm_grad", [dy, x, weight], [0])


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("dtype", specs.DTYPES)
def test_an_offset_at_the_widths_that_have_paths_of_their_own(engine, dtype):
    for rows, width in [(301, 64), (35, 128), (2, 20011)]:
        engine.check_both_ways(rms_norm_call([rows, width], dtype, offset=1.0))


@pytest.mark.parametrize("engine", CPU_ENGINES, ids=str)
def test_bfloat16_rounds_to_nearest_even_and_keeps_nan(engine):
    lower = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    upper = np.array([0, 0x3F80, 0x3F81, 0x3FFF, 0x7F7F, 0x7FFF, 0x8001, 0xBF81, 0xFF7F, 0xFFFF], np.uint32)
    weight = (upper[:, None] << 16 | lower).ravel().view(np.float32)
    for weights in (weight, np.roll(weight, 1)):  # in even lanes and in odd ones
        (y,) = engine.run("rms_norm", [np.ones(60, "bfloat16"), weights], [0])
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(y.astype(np.float32), weights.astype("bfloat16").astype(np.float32))
