"""mco.sharded under semi_auto_parallel: two real workers, and one of eight that MindSpore simulates."""

from collections import Counter

import mindspore as ms
import numpy as np
import pytest

from ..workers import run_all, run_workers
from .sharded_worker import CALLS, HEAD, sample

pytestmark = pytest.mark.xdist_group("workers")  # they share the workers' results

BLOCKS = ["tensor parallel", "sequence parallel"]
WORKER = "tests.ascend.sharded_worker"
ROWS = sample.BATCH * sample.LENGTH


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return run_workers(tmp_path_factory.mktemp("two"), 2, WORKER, [*BLOCKS, *CALLS, "head", "unwrapped"])


@pytest.fixture(scope="module")
def one_of_eight(tmp_path_factory):
    simulation = {"MS_SIMULATION_LEVEL": "3", "RANK_SIZE": "8", "RANK_ID": "5"}
    return run_all(tmp_path_factory.mktemp("eight"), [simulation], WORKER, [*BLOCKS, "head"])


def assert_is_part(part, whole, index):
    """A part that is smaller along an axis is the index-th of its size."""
    place = tuple(
        slice(0, n) if n == m else slice(index * n, (index + 1) * n)
        for n, m in zip(part.shape, whole.shape, strict=True)
    )
    np.testing.assert_allclose(part, whole[place], rtol=0, atol=2e-5 * np.abs(whole).max())


@pytest.mark.parametrize("case", CALLS)
def test_split_calls_equal_float64(case, two):
    call, axes = CALLS[case]
    douts = call.douts()
    loss = sum((y.value * dy).sum() for y, dy in zip(call.expected(), douts, strict=True))
    gradients = dict(zip(call.float_inputs, call.expected_grads(douts), strict=True))
    for rank, results in enumerate(two):
        assert results[case].error is None
        assert results[case].loss == pytest.approx(loss, abs=1e-4)
        for index in call.trained_inputs:
            part, whole = results[case].gradients[f"input_{index}"], gradients[index].value
            assert part.size * (1 if axes[index] is None else 2) == whole.size
            assert_is_part(part, whole, rank)


@pytest.mark.parametrize("case", [case for case in CALLS if case.endswith("by vocabulary")])
def test_a_split_vocabulary_gathers_four_floats_a_token_and_no_logits(case, two):
    gathered = [shape for name, shape in two[0][case].collectives if name == "AllGather"]
    assert [np.prod(shape) for shape in gathered] == [2 * 4 * CALLS[case][0].inputs[-1].size]


def test_a_split_head_trains_with_three_products(two):
    for case in ("head by vocabulary", "head by tokens"):
        assert [name for name, _ in two[0][case].launches].count("aclnnMm") == 3


def unsplit_block():
    """The sample's loss and gradients, by PyTorch in float64."""
    torch = pytest.importorskip("torch")
    f, block = torch.nn.functional, sample.Block(1, 1, False, ms.float32)
    w = {p.name: torch.tensor(p.asnumpy()).double().requires_grad_() for p in block.trainable_params()}
    x, cos, sin = (
        torch.tensor(t.asnumpy()).double() for t in (sample.batch(ms.float32), block.cos, block.sin)
    )

    def rotated(t):
        first, second = t.chunk(2, -1)
        return t * cos + torch.cat([-second, first], -1) * sin

    h = f.rms_norm(x, x.shape[1:], w["attention_norm"], 1e-6)
    heads = (sample.BATCH, sample.LENGTH, -1, sample.HEAD_DIM)
    q, k, v = (f.linear(h, w[name]).reshape(heads).transpose(1, 2) for name in ("wq", "wk", "wv"))
    attended = f.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True, enable_gqa=True)
    x = x + f.linear(attended.transpose(1, 2).reshape(ROWS, -1), w["wo"])
    h = f.rms_norm(x, x.shape[1:], w["mlp_norm"], 1e-6)
    y = x + f.linear(f.silu(f.linear(h, w["w_gate"])) * f.linear(h, w["w_up"]), w["w_down"])
    loss = y.square().sum()
    loss.backward()
    return loss.item(), {name: weight.grad.numpy() for name, weight in w.items()}


def check_blocks(workers):
    loss, gradients = unsplit_block()
    for rank, results in enumerate(workers):
        for case in BLOCKS:
            assert results[case].loss == pytest.approx(loss, rel=1e-5)
            for name, whole in gradients.items():
                assert_is_part(results[case].gradients[name], whole, rank % sample.KV_HEADS)


def check_heads(workers):
    (loss,), (dx, dweight) = HEAD.expected(), HEAD.expected_grads([np.ones(())])
    for rank, results in enumerate(workers):
        assert results["head"].loss == pytest.approx(loss.value, rel=1e-5)
        assert_is_part(results["head"].gradients["x"], dx.value, rank // sample.KV_HEADS)
        assert_is_part(results["head"].gradients["weight"], dweight.value, rank % sample.KV_HEADS)


def test_the_split_head_equals_float64(two):
    check_heads(two)


def test_the_split_block_equals_float64(two):
    check_blocks(two)


@pytest.mark.slow
def test_the_block_and_the_head_on_eight_workers_equal_float64(tmp_path):
    workers = run_workers(tmp_path, 8, WORKER, [*BLOCKS, "head"])
    check_blocks(workers)
    check_heads(workers)


@pytest.fixture(params=[("two", 1, 2), ("one_of_eight", 2, 4)], ids=["2 ranks", "8 ranks"])
def split(request):
    """One worker's results, and the parts by batch and by heads."""
    fixture, data, tensor = request.param
    return request.getfixturevalue(fixture)[0], data, tensor


@pytest.mark.parametrize("case", BLOCKS)
def test_kernels_get_local_shapes(case, split):
    results, data, tensor = split
    launches = [(name, arguments[0][1:]) for name, arguments in results[case].launches if "Mco" in name]
    tokens = [ROWS // data // (tensor if case == "sequence parallel" else 1), sample.HIDDEN]
    heads = [sample.BATCH // data, sample.LENGTH, sample.HEADS // tensor, sample.HEAD_DIM]
    columns = [ROWS // data, sample.COLUMNS // tensor]
    forward = [("RmsNorm", tokens), ("RopeQk", heads), ("AddRmsNorm", tokens), ("Swiglu", columns)]
    backward = [(name if name == "RopeQk" else name + "Grad", shape) for name, shape in reversed(forward)]
    assert launches == [("aclnnMco" + name, shape) for name, shape in forward + backward]


@pytest.mark.parametrize("case", BLOCKS)
def test_only_the_projections_and_the_replicated_weights_communicate(case, split):
    results, data, _ = split
    collectives = Counter(results[case].collectives)
    assert collectives["AllReduce", (sample.HIDDEN,)] == 2  # the norms' gradients
    gathers = {key: count for key, count in collectives.items() if key[0] == "AllGather"}
    # Sequence parallelism gathers the tokens before the two groups of projections, forward and backward.
    assert gathers == (
        {("AllGather", (ROWS // data, sample.HIDDEN)): 4} if case == "sequence parallel" else {}
    )


def test_the_head_gathers_among_the_devices_that_share_its_tokens(split):
    results, data, tensor = split
    gathers = [shape for name, shape in results["head"].collectives if name == "AllGather"]
    assert gathers == [(4 * tensor, 8 // data)]


def test_a_call_without_sharded_names_it(two):
    assert "rms_norm needs to be called through mco.sharded" in two[0]["unwrapped"].error
