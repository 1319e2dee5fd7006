"""The kernels and plans stay as good, in the model, as docs/pipelines.md says."""

import pytest

from ms_custom_ops.timing.figures import (
    MODELS,
    SOCS,
    SWEPT,
    SWEPT_TOKENS,
    cases,
    excess_over_sweep,
    fused_share,
    workload_of,
)
from ms_custom_ops.timing.native import Tuning, find_soc, schedule
from ms_custom_ops.timing.profiler import profile
from ms_custom_ops.timing.workloads import Workload

TUNED = [label for label, case in cases("LLaMA-7B").items() if case.share]
MEET_THEIR_TARGET = ("swiglu", "swiglu_packed", "swiglu_clamped_grad", "cross_entropy_grad")
# What is reached where fetching does not explain all of a miss: late write-backs, and calls on queues.
REACHED = {"swiglu_packed_grad": 0.87, "log_probs": 0.55}


@pytest.fixture(params=SOCS)
def soc(request):
    return find_soc(request.param)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("label", TUNED)
def test_share_of_the_bound(label, model, soc):
    case = cases(model)[label]
    target = case.share_on.get(soc.name, case.share)
    result = profile(workload_of(case, "bfloat16"), soc)  # never quicker than float16
    assert result.efficiency <= 1
    if result.efficiency >= target:
        return
    # docs/pipelines.md records these misses. None may be larger than its known reason explains.
    assert label not in MEET_THEIR_TARGET
    without_fetching = result.bound_us / (result.time_us - result.fetch_us)
    assert without_fetching >= target or result.efficiency >= REACHED.get(label, 1)
    pytest.xfail(f"{result.efficiency:.1%} of the bound, where the target is {target:.1%}")


@pytest.mark.parametrize("tokens", [128, 2048])
def test_fusing_nearly_halves_the_time(tokens, soc):
    assert fused_share((1, tokens, 11008), soc) <= 0.53


@pytest.mark.parametrize("label", SWEPT)
@pytest.mark.parametrize(
    "tokens", [n if n <= 16 else pytest.param(n, marks=pytest.mark.slow) for n in SWEPT_TOKENS]
)
def test_the_default_plan_is_near_the_best(label, tokens, soc):
    excess = excess_over_sweep(workload_of(cases("LLaMA-3-8B", tokens)[label]), soc)
    if (label, tokens) == ("swiglu", 64) and 0.05 < excess < 0.051:
        pytest.xfail("the plan passes over a cut that gives each core exactly five tiles")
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
