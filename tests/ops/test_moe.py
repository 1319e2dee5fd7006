"""The router and its statistics: known faults, bad options, and transformers' own routers."""

import dataclasses
import re

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops import specs
from ms_custom_ops.specs.moe import SCORES, SPEC, load_call, route_call

from .checks import assert_close, check, tensor


def first_weights_gradient(logits, top_k, **options):
    return ms.grad(lambda x: mco.moe_route(x, top_k, **options)[0][0])(tensor(logits))


def test_the_bias_chooses_but_does_not_weigh(backend):
    options = {"score": "sigmoid", "bias": tensor([-1, 0, 0, 0]), "backend": backend}
    weights, experts, counts = mco.moe_route(tensor([2, 0, -1, 1]), 2, **options)
    assert (experts.tolist(), counts.tolist()) == ([3, 1], [0, 1, 0, 1])
    assert_close(weights, [0.5938, 0.4062], 5e-5)
    assert_close(first_weights_gradient([2, 0, -1, 1], 2, **options), [0, -0.1206, 0, 0.0649], 5e-5)


def test_no_tokens(backend, mode):
    def both(logits):
        return mco.moe_route(logits, 2, backend=backend) + mco.moe_load(logits, 2, backend=backend)

    weights, experts, *sums = (ms.jit(both) if mode == "graph" else both)(tensor(np.zeros((0, 4))))
    assert weights.shape == experts.shape == (0, 2)
    assert [x.tolist() for x in sums] == [[0] * 4] * 3


@pytest.mark.parametrize(("bias", "expected"), [([-5] * 4, [3, 2]), ([-np.inf] * 3 + [0], [3, 2])])
def test_groups_are_ranked_by_two_scores_and_the_others_are_out(bias, expected, backend):
    options = {"score": "sigmoid", "bias": tensor(bias), "groups": 2, "top_groups": 1, "backend": backend}
    assert mco.moe_route(tensor([3, -3, 1, 1.5]), 2, **options)[1].tolist() == expected


def test_a_softmax_of_very_low_logits(backend):
    assert_close(mco.moe_route(tensor([-200, -201, -203]), 2, backend=backend)[0], [0.731059, 0.268941], 1e-5)


@pytest.mark.parametrize("score", SCORES)
def test_ties_and_nan_give_distinct_experts(score, backend):
    logits = np.zeros((3, 70))
    logits[1, 66], logits[2] = np.nan, np.nan
    weights, experts, counts = mco.moe_route(tensor(logits), 2, score=score, backend=backend)
    assert experts.tolist() == [[0, 1], [0, 1] if score == "softmax" else [66, 0], [0, 1]]
    assert np.isnan(weights.asnumpy()).tolist() == [[False] * 2, [True] * 2, [True] * 2]
    assert counts.tolist() == np.bincount(experts.asnumpy().ravel(), minlength=70).tolist()


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("logits", [[-120, -120, -120], [1, -120, 3e38], [-3e38, -np.inf, 0]])
def test_extreme_logits_have_finite_gradients(logits, score, backend):
    options = {"score": score, "backend": backend}
    of_shares = ms.grad(lambda x: mco.moe_load(x, 1, **options)[0][0])(tensor([logits]))
    assert np.isfinite([first_weights_gradient(logits, 3, **options).asnumpy(), of_shares.asnumpy()[0]]).all()


def test_the_most_experts_and_more_sequences_than_cores(fused):
    check(route_call([3, 2048], "float32", 70, "sigmoid", "float32", (1024, 40)), fused)
    check(route_call([2, 2048], "bfloat16", 1), fused)
    check(load_call([2, 130, 3], "float32", 3, "sigmoid"), fused)


def test_the_bias_gets_no_gradient(backend):
    def first(logits, bias):
        return mco.moe_route(logits, 2, bias=bias, backend=backend)[0][0]

    assert_close(ms.grad(first, 1)(tensor([2, 0, 1]), tensor([0, 1, 0])), [0, 0, 0], 0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"top_k": 9}, ValueError, "top_k is 9, but needs to be from 1 to 8, the number of experts"),
        ({"top_k": 0}, ValueError, "top_k is 0, but needs to be at least 1"),
        ({"top_k": 2.5}, TypeError, "top_k is 2.5, but needs to be a constant int"),
        ({"score": "tanh"}, ValueError, "score is 'tanh', but needs one of: softmax,"),
        ({"groups": 2}, ValueError, "groups is 2 and top_groups is None: pass both, or neither"),
        ({"groups": 3, "top_groups": 1}, ValueError, "needs to cut the 8 experts into equal runs of at least 2"),
        ({"groups": 2, "top_groups": 3}, ValueError, "top_groups is 3, but needs to be from 1 to 2"),
        ({"groups": 4, "top_groups": 1, "top_k": 3}, ValueError, "from 1 to 2, the experts in top_groups groups"),
        ({"bias": tensor([0] * 4)}, ValueError, "bias has shape [4], but needs [8]"),
        ({"scale": np.inf}, ValueError, "scale needs to be finite"),
        ({"logits": tensor([0] * 2049)}, ValueError, "needs a last axis of 1 to 2048 experts"),
    ],
)  # fmt: skip
def test_bad_options(options, error, message):
    with pytest.raises(error, match=f"moe_route: .*{re.escape(message)}"):
        mco.moe_route(**{"logits": tensor([[0] * 8]), "top_k": 2, **options})


def test_the_load_needs_an_axis_of_tokens():
    with pytest.raises(ValueError, match=r"moe_load: logits has shape \[3\], but needs at least two axes"):
        mco.moe_load(tensor([0, 1, 2]), 1)


@pytest.mark.parametrize("family", ["deepseek_v3", "qwen3_moe"])
def test_against_transformers(family, device):
    """Its routers' weights by expert, their gradient, and Qwen3's balancing loss."""
    torch = pytest.importorskip("torch")
    module = pytest.importorskip(f"transformers.models.{family}.modeling_{family}")
    logits, bias, slopes = (specs.normal(shape, "float32", 0) for shape in ([40, 16], [16], [16, 1]))
    x = torch.tensor(logits, requires_grad=True)
    sizes = {"hidden_size": 16, "num_experts_per_tok": 3, "norm_topk_prob": True}
    if family == "deepseek_v3":
        config = module.DeepseekV3Config(n_routed_experts=16, n_group=4, topk_group=2, **sizes)
        router = module.DeepseekV3TopkRouter(config)
        router.e_score_correction_bias[:] = torch.tensor(bias / 8)
        options = {"score": "sigmoid", "bias": tensor(bias / 8), "groups": 4, "top_groups": 2, "scale": 2.5}
    else:
        router, options = module.Qwen3MoeTopKRouter(module.Qwen3MoeConfig(num_experts=16, **sizes)), {}
    router.weight.data = torch.eye(16)
    _, weights, experts = router(x)
    expected = (weights * torch.tensor(slopes)[experts, 0]).sum()
    if family == "qwen3_moe":
        expected = expected + module.load_balancing_loss_func((x,), 16, 3)

    def loss(x):
        weights, experts, _ = mco.moe_route(x, 3, backend=device, **options)
        total = (weights * ms.Tensor(slopes[experts.asnumpy(), 0])).sum()
        shares, counts = mco.moe_load(x, 3, backend=device)
        return total + (shares * counts).sum() * (16 / 40**2 * (family == "qwen3_moe"))

    found = mco.moe_route(tensor(logits), 3, backend=device, **options)[1]
    np.testing.assert_array_equal(np.sort(found.asnumpy()), experts.sort().values)
    value, gradient = ms.value_and_grad(loss)(tensor(logits))
    assert_close(value, expected.item(), 2e-5)
    assert_close(gradient, torch.autograd.grad(expected, x)[0])


@pytest.mark.parametrize("row", [x for x in SPEC.rows if "compile*" in x.peers and x.backward], ids=str)
def test_the_benchmarks_rewritten_form_computes_the_same(row):
    """Against float64, since `topk` breaks the ties of bfloat16 logits in any order."""
    torch = pytest.importorskip("torch")
    call = dataclasses.replace(row, tokens=50).call()
    logits, bias = (x if x is None else torch.tensor(x.astype(np.float32)) for x in call.inputs)
    logits, douts = logits.to(getattr(torch, row.dtype)).requires_grad_(), call.douts()
    results = call.in_torch_rewritten(logits, bias)
    results += torch.autograd.grad(results[0], logits, torch.tensor(douts[0]))
    for found, expected in zip(results, call.expected() + call.expected_grads(douts), strict=True):
        torch.testing.assert_close(found, torch.tensor(expected.value).to(found.dtype))
