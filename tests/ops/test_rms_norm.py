"""RMSNorm's offset, and rows at the ends of float32's range."""

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco

from .checks import assert_close, tensor


def test_the_offset_is_added_in_float32(backend):
    """In bfloat16, 1 + 2^-9 is 1."""
    x, weight = tensor([3, 4]), tensor([2**-9, -0.5])

    def norm(x, weight):
        return mco.rms_norm(x, weight, offset=1.0, backend=backend)

    assert_close(norm(x, weight), [0.850185, 0.565685])
    dx, dweight = ms.grad(norm, (0, 1))(x, weight)
    assert_close(dx, [0.113491, -0.085118])
    assert_close(dweight, [0.848528, 1.131371])
    # 0.849609375 is midway between two bfloat16 values: 0.850185 rounds up, and 0.848528 would round down.
    y = norm(tensor([3, 4], "bfloat16"), tensor([2**-9, -0.5], "bfloat16"))
    assert y.asnumpy().astype(np.float32)[0] == 0.8515625


@pytest.mark.parametrize("offset", [float("inf"), float("nan"), 1e39, None, "1"])
def test_a_bad_offset_is_named(offset):
    with pytest.raises((TypeError, ValueError), match=r"offset is .*, but needs to be"):
        mco.rms_norm(tensor([1]), tensor([1]), offset=offset)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_subnormal_row_with_no_eps(dtype, fused):
    assert_close(
        mco.rms_norm(tensor([1e-40, 0], dtype), tensor([1, 1]), 0, backend=fused),
        [2**0.5, 0],
        2e-6 if dtype == "float32" else 4e-3,
    )
