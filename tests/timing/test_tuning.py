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


@pytest.fixture(params=SOCS)
def soc(request):
    return find_soc(request.param)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("label", TUNED)
def test_share_of_the_bound(label, model, soc):
    case = cases(model)[label]
    share = profile(workload_of(case, "bfloat16"), soc).efficiency  # never quicker than float16
    assert case.share_on.get(soc.name, case.share) <= share <= 1


@pytest.mark.parametrize("tokens", [128, 2048])
def test_fusing_nearly_halves_the_time(tokens, soc):
    assert fused_share((1, tokens, 11008), soc) <= 0.53


@pytest.mark.parametrize("label", SWEPT)
@pytest.mark.parametrize(
    "tokens", [n if n <= 16 else pytest.param(n, marks=pytest.mark.slow) for n in SWEPT_TOKENS]
)
def test_the_default_plan_is_near_the_best(label, tokens, soc):
    assert excess_over_sweep(workload_of(cases("LLaMA-3-8B", tokens)[label]), soc) <= 0.05


def test_swiglus_first_cores_take_more_tiles(soc):
    (call,) = Workload("swiglu", (256, 14336)).calls()
    report = schedule(call, soc, Tuning())
    tiles = [core["results"] for core in report["cores"]]
    assert sum(tiles) == report["plan"]["tiles"]
    assert tiles[0] >= tiles[-1] + 3


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_cube_is_kept_busy(dtype, soc):
    result = profile(Workload("linear_swiglu", (2048, 4096), dtype, features=11008), soc)
    per_cycle = 16 * 16 * (16 if dtype == "float16" else 4) * soc.vector_cores / 2
    at_peak = soc.microseconds(2 * 2048 * 4096 * 11008 / per_cycle)
    assert 0.68 < at_peak / result.time_us < 1
