"""The float64 formulas that all else is held to, against PyTorch's and its automatic gradients."""

import numpy as np
import pytest

from ms_custom_ops import specs
from ms_custom_ops.specs.rope import rope_call
from ms_custom_ops.verify import float64

torch = pytest.importorskip("torch")

CALLS = [
    call
    for spec in specs.families().values()
    for call in [*spec.samples("float32"), *(make("float32", 3) for make in spec.small.values())]
]


def as_torch(x):
    if x is None:
        return None
    return torch.tensor(x).long() if x.dtype.kind == "i" else torch.tensor(x).double().requires_grad_()


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.name)
def test_against_pytorch(call):
    inputs = list(map(as_torch, call.inputs))
    results, expected = call.in_torch(*inputs), call.expected()
    results = results if isinstance(results, tuple) else (results,)
    if call.differentiable:
        douts = call.douts()
        total = sum((y * as_torch(dy)).sum() for y, dy in zip(results, douts, strict=True))
        results += torch.autograd.grad(total, [inputs[i] for i in call.float_inputs])
        expected += call.expected_grads(douts)
    for ours, theirs in zip(expected, results, strict=True):
        share = 1e-6 if theirs.is_floating_point() else 1  # integers are rounded
        assert ours.excess(theirs.detach().numpy()) <= share


def test_rope_against_transformers():
    llama = pytest.importorskip("transformers.models.llama.modeling_llama")
    call = rope_call(2, 3, [4, 2], 8, "float32", layout="BHSD", positions="BS")
    q, k, cos, sin, positions = map(as_torch, call.inputs)
    results = llama.apply_rotary_pos_emb(q, k, cos[positions], sin[positions])
    for ours, theirs in zip(call.expected(), results, strict=True):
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
        (-np.inf, -np.inf, "float16", True),
        (-np.inf, np.inf, "float32", False),
        (-np.inf, np.nan, "float32", False),
        (np.inf, np.nan, "bfloat16", False),
        (np.nan, np.nan, "float32", True),
        (np.nan, 0.0, "float32", False),
    ],
)
def test_the_bound(value, actual, dtype, accepted):
    expected = float64.Expected(np.array([value]), np.array([2e-6]))
    assert (expected.excess(np.array([actual]).astype(dtype)) <= 1) == accepted
