"""Holding a call's results to float64."""

import mindspore as ms
import numpy as np

from ms_custom_ops.verify.calls import Backward, Forward, as_arrays, as_dout
from ms_custom_ops.verify.selftest import REFERENCE_BOUNDS


def assert_within(actual, expected, backend):
    excess = [e.excess(a) for a, e in zip(actual, expected, strict=True)]
    assert max(excess) <= (REFERENCE_BOUNDS if backend == "reference" else 1), excess


def check_forward(call, backend):
    assert_within(as_arrays(Forward(call, backend)(*call.tensors())), call.expected(), backend)


def check(call, backend, net=None):
    """Values and dtypes of the outputs and of every gradient, and that no input was written."""
    net = net or Backward(Forward(call, backend), call.float_inputs)
    douts, tensors = call.douts(), call.tensors()
    dout = as_dout(douts)
    results = as_arrays(net(dout, *tensors))
    assert_within(results, call.expected() + call.expected_grads(douts), backend)
    assert [x.dtype.name for x in results] == [
        x.dtype.name for x in douts + [call.inputs[i] for i in call.float_inputs]
    ]
    kept = as_arrays([dout, *[x for x in tensors if x is not None]])
    for after, before in zip(kept, douts + [x for x in call.inputs if x is not None], strict=True):
        assert after.tobytes() == before.tobytes()


def tensor(values, dtype="float32"):
    return ms.Tensor(np.array(values).astype(dtype))


def assert_close(actual, values, tolerance=2e-6):
    """Against values that are written out to six decimals."""
    np.testing.assert_allclose(actual.asnumpy().astype(np.float64), values, rtol=0, atol=tolerance)
