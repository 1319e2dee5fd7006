"""Kinds of fault that other attention kernels have shipped, and bad options. The values are float64 arithmetic."""

import re
from types import SimpleNamespace

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops.specs.attention import attention_call

from .checks import assert_close, tensor

COUNTING = {"q": [0] * 4, "k": [0] * 4, "v": [1, 2, 4, 8]}
# One head of size 1, the options, then y and the gradients of its sum.
CASES = {
    "a row that sees nothing": (
        {"q": [1, 1, 1], "k": [0, 1], "v": [10, 20]}, {},
        [0, 10, 17.310586], [0, 0, 1.966119], [-1.966119, 1.966119], [1.268941, 0.731059],
    ),
    "the queries are the last tokens": (
        {"q": [1, 1], "k": [0, 1, 2], "v": [10, 20, 30]}, {},
        [17.310586, 25.752104], [1.966119, 4.244045], [-3.384290, 0.558416, 2.825875], [0.358972, 0.975787, 0.665241],
    ),
    "window": (COUNTING, {"window": 2}, [1, 1.5, 3, 6], [0] * 4, [0] * 4, [1.5, 1, 1, 0.5]),
    "documents": (COUNTING, {"segments": [0, 0, 1, 1]}, [1, 1.5, 4, 6], [0] * 4, [0] * 4, [1.5, 0.5, 1.5, 0.5]),
    "an id that comes back": (
        COUNTING, {"segments": [5, 2, 5, 2], "causal": False}, [2.5, 5, 2.5, 5], [0] * 4, [0] * 4, [1] * 4,
    ),
    "padding that holds NaN": (
        {"q": [np.nan, 0, 0], "k": [np.nan, 0, 0], "v": [np.inf, 2, 4]}, {"segments": [-1, 0, 0]},
        [0, 2, 3], [0] * 3, [0] * 3, [0, 1.5, 0.5],
    ),
    "softcap": (
        {"q": [2], "k": [3, -1], "v": [1, 0]}, {"softcap": 2},
        [0.971064], [0.0126325], [0.00055445, -0.02360165], [0.971064, 0.028936],
    ),
    "huge scores": ({"q": [1e18], "k": [-1e18, 1e18], "v": [1, 2]}, {}, [2], [0], [0, 0], [0, 1]),
    "scale 0": ({"q": [1], "k": [0, 9], "v": [1, 2]}, {"scale": 0}, [1.5], [0], [0, 0], [0.5, 0.5]),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_known_values(case, backend):
    inputs, options, *expected = CASES[case]
    if "segments" in options:
        options = {**options, "segments": tensor([options["segments"]], "int32")}

    def attend(q, k, v):
        return mco.attention(q, k, v, backend=backend, **options)

    y, grads = ms.value_and_grad(attend, (0, 1, 2))(
        *[tensor(x).reshape(1, -1, 1, 1) for x in inputs.values()]
    )
    bound = (2e-5 if backend == "reference" else 2e-6) * max(v for v in inputs["v"] if v < np.inf)
    for actual, values in zip([y, *grads], expected, strict=True):
        assert_close(actual.reshape(-1), values, bound)


def test_the_heads_of_deepseek_v3(backend):
    torch = pytest.importorskip("torch")
    from transformers.models.deepseek_v3 import DeepseekV3Config, modeling_deepseek_v3

    config = DeepseekV3Config()
    call = attention_call(1, (20, 20), (2, 2), config.qk_head_dim, "float32", None, config.v_head_dim)
    theirs = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in call.inputs[:3]]
    expected, _ = modeling_deepseek_v3.eager_attention_forward(
        SimpleNamespace(num_key_value_groups=1, training=False), *(x.transpose(1, 2) for x in theirs),
        torch.full((20, 20), -torch.inf).triu(1), scaling=config.qk_head_dim**-0.5,
    )  # fmt: skip
    expected.sum().backward()

    def attend(q, k, v):
        return mco.attention(q, k, v, backend=backend)

    y, grads = ms.value_and_grad(attend, (0, 1, 2))(*call.tensors()[:3])
    assert y.shape == (1, 20, 2, 128) and grads[0].shape == (1, 20, 2, 192)
    for actual, values in zip([y, *grads], [expected.detach(), *(x.grad for x in theirs)], strict=True):
        assert_close(actual, values.numpy(), 2e-5)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"k": np.ones((2, 3, 3, 8)), "v": np.ones((2, 3, 3, 8))}, ValueError, "a head count that divides q's, 4"),
        ({"k": np.ones((2, 3, 2, 4))}, ValueError, "k has shape [2, 3, 2, 4], but needs [2, 3, 2, 8]"),
        ({"v": np.ones((2, 5, 2, 8))}, ValueError, "v has shape [2, 5, 2, 8], but needs [2, 3, 2, 8], like k"),
        ({"q": np.ones((2, 3, 4, 0)), "k": np.ones((2, 3, 2, 0))}, ValueError, "a head size of at least 1"),
        ({"q": np.ones((3, 4, 8))}, ValueError, "q has shape [3, 4, 8], but needs 4 axes for layout BSHD"),
        ({"segments": tensor([[0, 0]] * 2, "int32")}, ValueError, "needs [2, 3] or [1, 3] or [3], with an id"),
        ({"segments": tensor([[1, 1, 0]], "bool")}, TypeError, "segments has dtype bool, but needs int32 or int64"),
        ({"window": 0}, ValueError, "window is 0, but needs to be None or a whole number from 1 up"),
        ({"window": 2.5}, TypeError, "window is 2.5"),
        ({"softcap": 0.0}, ValueError, "softcap is 0.0"),
        ({"scale": np.nan}, ValueError, "scale is nan"),
        ({"causal": "yes"}, TypeError, "causal is 'yes'"),
        ({"layout": "BNSD"}, ValueError, "layout is 'BNSD'"),
    ],
)  # fmt: skip
def test_bad_input(changes, error, message, mode):
    options = dict(zip("qkv", attention_call(2, (3, 3), (4, 2), 8, "float32").inputs, strict=False)) | changes
    inputs = [tensor(options.pop(name)) for name in "qkv"]

    class Net(ms.nn.Cell):
        def construct(self, q, k, v):
            return mco.attention(q, k, v, **options)

    with pytest.raises(error, match=f"attention: .*{re.escape(message)}"):
        Net()(*inputs)
