"""Holding a call's results to float64."""

import dataclasses

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops import specs
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays, as_dout
from ms_custom_ops.verify.selftest import REFERENCE_BOUNDS

SMALL = {label: make for spec in specs.families().values() for label, make in spec.small.items()}

# Compiling a call takes about a second. So most tests of graphs take one call of each family: its last, which has
# the most options. `make test-slow` runs the others.
ONE_OF_EACH = [list(spec.small)[-1] for spec in specs.families().values() if spec.small]
COMPILED = [label if label in ONE_OF_EACH else pytest.param(label, marks=pytest.mark.slow) for label in SMALL]


def assert_within(actual, expected, backend, widening=1):
    expected = [dataclasses.replace(e, bound=e.bound * widening) for e in expected]
    excess = [e.excess(a) for a, e in zip(actual, expected, strict=True)]
    assert max(excess) <= (REFERENCE_BOUNDS if backend == "reference" else 1), excess


def check_forward(call, backend):
    assert_within(
        as_arrays(Forward(call, backend)(*call.tensors())), call.expected(), backend, call.widening(backend)
    )


def check(call, backend, wrap=lambda net: net):
    """Values and dtypes of the outputs and of every gradient, and that no input was written."""
    net, arguments = Forward(call, backend), call.tensors()
    expected, dtypes, given = call.expected(), call.result_dtypes, [x for x in call.inputs if x is not None]
    if call.differentiable:
        douts = call.douts()
        net, arguments, given = Backward(net, call.float_inputs), [as_dout(douts), *arguments], douts + given
        expected += call.expected_grads(douts)
        dtypes += [call.inputs[i].dtype.name for i in call.float_inputs]
    results = as_arrays(wrap(net)(*arguments))
    assert_within(results, expected, backend, call.widening(backend))
    assert [x.dtype.name for x in results] == dtypes
    for after, before in zip(as_arrays([x for x in arguments if x is not None]), given, strict=True):
        assert after.tobytes() == before.tobytes()


def tensor(values, dtype="float32"):
    return ms.Tensor(np.array(values).astype(dtype))


def assert_close(actual, values, tolerance=2e-6):
    """Against values that are written out to six decimals."""
    np.testing.assert_allclose(actual.asnumpy().astype(np.float64), values, rtol=0, atol=tolerance)
