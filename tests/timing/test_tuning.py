"""The kernels and plans stay as good, in the model, as docs/pipelines.md says."""

import itertools
import re
from pathlib import Path

import pytest

from ms_custom_ops.timing.figures import (
    MODELS,
    SOCS,
    SWEPT,
    SWEPT_TOKENS,
    cases,
    excess_over_sweep,
    fused_share,
    share_profile,
    target_of,
    workload_of,
)
from ms_custom_ops.timing.native import Tuning, find_soc, schedule
from ms_custom_ops.timing.profiler import profile
from ms_custom_ops.timing.workloads import Workload

TUNED = [label for label, case in cases("LLaMA-7B").items() if case.share]
PAGE = (Path(__file__).parents[2] / "docs/pipelines.md").read_text()
# By label: the target, and the shares that are reached.
TABLE = {
    label: (target, [int(share) / 100 for share in re.findall(r"\d+", shares)])
    for label, target, shares in re.findall(
        r"^\| `(.+)` \| (.*) \| \d+((?: \| \d+%){4}) \|$", PAGE, re.MULTILINE
    )
}


@pytest.fixture(params=SOCS)
def soc(request):
    return find_soc(request.param)


@pytest.mark.parametrize("label", dict.fromkeys([*TUNED, *TABLE]))
def test_a_kernel_keeps_the_share_of_its_bound_that_the_manual_gives(label):
    assert label in TABLE, "add the row that `python -m ms_custom_ops.timing.figures OP` prints"
    target, reached = TABLE[label]
    assert target == target_of(label)
    for share, (soc, model) in zip(reached, itertools.product(SOCS, MODELS), strict=True):
        assert share - 0.005 <= share_profile(label, model, find_soc(soc)).efficiency <= 1


@pytest.mark.parametrize("operator", ["latent_qkv", "latent_qkv_grad", "rope_extended"])
def test_deepseeks_kernels_keep_their_share_at_4096_tokens(operator):
    (share,) = re.findall(rf"(\d+)% in `{operator}`", PAGE)
    case = cases("LLaMA-7B", 4096)[f"{operator}, interleaved"]
    reached = profile(workload_of(case, "bfloat16"), find_soc("Ascend910B1")).efficiency
    assert max(case.share, int(share) / 100 - 0.005) <= reached <= 1


@pytest.mark.parametrize("tokens", [128, 2048])
def test_fusing_nearly_halves_the_time(tokens, soc):
    assert fused_share((1, tokens, 11008), soc) <= 0.53


@pytest.mark.parametrize("label", SWEPT)
@pytest.mark.parametrize(
    "tokens", [n if n <= 16 else pytest.param(n, marks=pytest.mark.slow) for n in SWEPT_TOKENS]
)
def test_the_default_plan_is_near_the_best(label, tokens, soc):
    excess = excess_over_sweep(workload_of(cases("LLaMA-3-8B", tokens)[label]), soc)
    assert excess <= 0.05


def test_a_wide_float32_row_is_read_once():
    (call,) = Workload("rms_norm", (4096, 8192), "float32").calls()
    report = schedule(call, find_soc("Ascend910B1"), Tuning())
    assert report["read_by_tensor"][0] == call.inputs[0].bytes
    assert report["plan"]["bypass_l2"]


def test_the_gradient_reads_wide_rows_again_from_l2():
    soc, shape = find_soc("Ascend910B1"), (4096, 8192)
    result = profile(Workload("rms_norm_grad", shape, "float32"), soc)
    assert result.plans[0]["chunks"] == 2
    assert result.efficiency > 0.6  # reading x and dy from memory twice would leave at most a half


def test_swiglus_first_cores_take_more_tiles(soc):
    (call,) = Workload("swiglu", (256, 14336)).calls()
    report = schedule(call, soc, Tuning(tile=4096, cores=soc.vector_cores))
    tiles = [core["results"] for core in report["cores"]]
    assert sum(tiles) == report["plan"]["tiles"]
    assert tiles[0] >= tiles[-1] + 3


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_cube_is_kept_busy(dtype, soc):
    result = profile(Workload("linear_swiglu", (2048, 4096), dtype, features=11008), soc)
    per_cycle = 16 * 16 * (16 if dtype == "float16" else 4) * soc.vector_cores / 2
    at_peak = soc.microseconds(2 * 2048 * 4096 * 11008 / per_cycle)
    assert 0.68 < at_peak / result.time_us < 1
