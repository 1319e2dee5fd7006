"""What eager calls ask of CANN."""

import mindspore as ms
import numpy as np

import ms_custom_ops as mco
from ms_custom_ops._mindspore import synchronize

from .stand_in import counters


def test_a_call_is_planned_once_and_never_waits():
    rows = ms.Tensor(np.random.default_rng(0).standard_normal((9, 3, 24), np.float32)) * 1
    weight = ms.Tensor(np.ones(24, np.float32)) * 1

    def asked(steps):
        synchronize()
        before = counters.read()
        synchronize()
        idle = counters.read()
        results = [mco.rms_norm(rows[step], weight, 0.25) for step in steps]  # at another address each time
        synchronize()
        return results, {
            name: count - 2 * idle[name] + before[name] for name, count in counters.read().items()
        }

    assert asked([0])[1] == {"plans": 1, "launches": 1, "aclop_launches": 0, "waits": 0}
    results, counts = asked(range(9))
    assert counts == {"plans": 0, "launches": 9, "aclop_launches": 0, "waits": 0}
    x = rows.asnumpy().astype(np.float64)
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25)
    np.testing.assert_allclose([y.asnumpy() for y in results], expected, rtol=1e-5)
