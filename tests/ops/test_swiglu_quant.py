"""Rows that quantisation treats specially."""

import numpy as np
import pytest

from ms_custom_ops.specs.swiglu_quant import swiglu_quant_call
from ms_custom_ops.verify.calls import Forward, as_arrays

from .checks import assert_within


@pytest.mark.parametrize("smooth", [False, True])
def test_rows_of_zeros_inf_and_nan(smooth, dtype, backend):
    call = swiglu_quant_call([2, 3, 92], dtype, dtype if smooth else None)
    call.inputs[0][0, 0] = 0
    call.inputs[0][0, 1, 5], call.inputs[1][0, 2, 7] = np.nan, np.inf
    q, scale = as_arrays(Forward(call, backend)(*call.tensors()))
    assert (q.dtype, scale.dtype) == (np.int8, np.float32)
    assert scale[0, 0] == 0 and not q[0, 0].any()
    assert not np.isfinite(scale[0, 1:]).any()
    expected_q, expected_scale = call.expected()
    assert_within([scale], [expected_scale], backend)
    assert np.abs(q[1] - expected_q.value[1]).max() <= 0.501
