"""Real tensors of more than 2^31 elements. Each test needs about 14 GB of memory."""

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops import specs
from ms_custom_ops.specs.rope import rope_call

pytestmark = pytest.mark.slow

ROWS, WIDTH, PERIOD = 2**19 + 7, 4096, 37  # rows repeat with a period that no power of two divides


def repeated(pattern):
    whole = np.empty((ROWS, *pattern.shape[1:]), pattern.dtype)
    for phase, row in enumerate(pattern):
        whole[phase::PERIOD] = row
    assert whole.size > 2**31
    return ms.Tensor.from_numpy(whole)


def assert_repeats(result, expected):
    result = result.asnumpy()
    assert expected.excess(result[:PERIOD]) <= 1
    bits = result.view(np.uint16)
    for phase in range(PERIOD):
        assert (bits[phase::PERIOD] == bits[phase]).all()


def test_swiglu():
    pattern = specs.normal([PERIOD, WIDTH], "float16", 0, 3)
    x = repeated(pattern)
    assert_repeats(mco.swiglu(x, x), specs.expected("swiglu", [pattern, pattern])[0])


def test_rope():
    call = rope_call(1, PERIOD, [32], 128, "float16", layout="THD")
    x, cos, sin, _ = call.inputs
    positions = ms.Tensor(np.arange(ROWS) % PERIOD)
    assert_repeats(
        mco.rope(repeated(x), ms.Tensor(cos), ms.Tensor(sin), positions, layout="THD"), call.expected()[0]
    )
