"""The float64 formulas that all else is held to, against PyTorch's and its automatic gradients."""

import numpy as np
import pytest

from ms_custom_ops.verify import calls, float64

torch = pytest.importorskip("torch")
llama = pytest.importorskip("transformers.models.llama.modeling_llama")
silu, linear = torch.nn.functional.silu, torch.nn.functional.linear


def rms_norm(x, weight):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-2)


def rope_interleaved(x, cos, sin, _):
    turned = torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * 1j).flatten(-2)
    return x * cos[:, None] + turned * sin[:, None]


FORMULAS = [
    (calls.swiglu_call([3, 5], "float32"), lambda gate, up: silu(gate) * up),
    (calls.swiglu_packed_call([3, 5], "float32"), lambda x: silu(x[:, :5]) * x[:, 5:]),
    (calls.swiglu_packed_call([3, 5], "float32", True), lambda x: silu(x[:, ::2]) * x[:, 1::2]),
    (
        calls.rope_call(2, 3, [4, 2], 8, "float32", layout="BHSD", positions="BS", position_dtype="int64"),
        lambda q, k, cos, sin, positions: llama.apply_rotary_pos_emb(q, k, cos[positions], sin[positions]),
    ),
    (calls.rope_call(2, 3, [4], 8, "float32", interleaved=True), rope_interleaved),
    (calls.rms_norm_call([2, 3, 5], "float32"), rms_norm),
    (calls.rms_norm_call([3, 5], "float32", True), lambda x, r, weight: (rms_norm(x + r, weight), x + r)),
    (
        calls.linear_swiglu_call([2, 3, 5], 4, "float32", (True, True)),
        lambda x, wg, wu, bg, bu: silu(linear(x, wg, bg)) * linear(x, wu, bu),
    ),
]


@pytest.mark.parametrize(("call", "formula"), FORMULAS, ids=[call.name for call, _ in FORMULAS])
def test_against_pytorch(call, formula):
    inputs = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in float64.widened(call.kernel_inputs)]
    outputs = formula(*inputs)
    outputs, douts = outputs if isinstance(outputs, tuple) else (outputs,), float64.widened(call.douts())
    grads = torch.autograd.grad(
        outputs, [inputs[i] for i in call.float_inputs], list(map(torch.tensor, douts))
    )
    for ours, theirs in zip(call.expected() + call.expected_grads(douts), outputs + grads, strict=True):
        np.testing.assert_allclose(ours.value, theirs.detach().numpy(), rtol=1e-11)


@pytest.mark.parametrize(
    ("value", "actual", "dtype", "accepted"),
    [
        (1.0, 1 + 1.5e-6, "float32", True),
        (1.0, 1 + 2.5e-6, "float32", False),
        (1.0, 1 + 2**-10, "float16", True),
        (1.0, 1 + 2**-9, "float16", False),
        (1.0, 1 + 2**-6, "bfloat16", False),
        (1.0, np.nan, "float32", False),
        (1.0, np.inf, "float16", False),
        (7e4, np.inf, "float16", True),
        (7e4, 65504, "float16", False),
        (np.inf, 1.0, "float32", False),
        (np.nan, 0.0, "float32", False),
    ],
)
def test_the_bound(value, actual, dtype, accepted):
    expected = float64.Expected(np.array([value]), np.array([2e-6]))
    assert (expected.excess(np.array([actual]).astype(dtype)) <= 1) == accepted
