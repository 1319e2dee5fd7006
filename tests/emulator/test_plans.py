"""Properties of the tiling plans, seen by tracing the real kernels on them.

A trace ends in a fault if a buffer does not fit, if an access leaves its tensor, if two cores write one byte,
or if a byte of output is left out. So when the bytes written also add up, each was written exactly once.
"""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ms_custom_ops.specs.rope import LAYOUTS
from ms_custom_ops.timing.figures import cases, workload_of
from ms_custom_ops.timing.model import Model, Soc
from ms_custom_ops.timing.native import Tuning, find_soc, schedule
from ms_custom_ops.timing.workloads import Workload

# The kernels do not run on a 310P3, but the plans must hold for its cores and UB too.
SOCS = [*(find_soc(f"Ascend910B{n}") for n in (1, 2, 3, 4)), Soc("Ascend310P3", 8, 1000, 256 * 1024, 16)]

socs = st.sampled_from(SOCS)
dtypes = st.sampled_from(["float32", "float16", "bfloat16"])
tunings = st.just(Tuning()) | st.builds(Tuning, st.integers(0, 2), st.integers(300, 2000), st.integers(0, 8))
many = settings(
    max_examples=150, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)


def check(workload, soc, tuning=None):
    (call,) = workload.calls()
    report = schedule(call, soc, tuning or Tuning())
    tiles = [core["results"] for core in report["cores"]]
    assert sum(core["written_bytes"] for core in report["cores"]) == sum(y.bytes for y in call.outputs())
    assert sum(tiles) == report["plan"]["tiles"]
    # The first core may also take what it reads before the last starts.
    head_start = Model().launch_per_core * len(tiles) * Model().core_memory_rate
    inputs = 2 if workload.operator.startswith("swiglu") else 1
    tile_bytes = inputs * report["plan"]["tile"] * np.dtype(workload.dtype).itemsize
    spread = 1 + math.ceil(head_start / tile_bytes)
    assert min(tiles) >= max(1, max(tiles) - spread)
    assert len(tiles) <= soc.vector_cores
    assert report["ub_bytes"] <= soc.ub_bytes
    return report


@st.composite
def swiglus(draw):
    operator, parts = draw(st.sampled_from([("swiglu", 1), ("swiglu_packed", 2)]))
    operator += draw(st.sampled_from(["", "_grad"]))
    width = draw(st.integers(1, 40) | st.integers(1, 40_000))
    rows = draw(st.integers(1, 2_000_000 // max(width, 100)))
    return Workload(
        operator, (rows, width * parts), draw(dtypes), interleaved=parts == 2 and draw(st.booleans())
    )


@st.composite
def ropes(draw):
    operator, with_k = draw(st.sampled_from([("rope", False), ("rope_qk", True)]))
    operator += draw(st.sampled_from(["", "_grad"]))
    layout = draw(st.sampled_from(LAYOUTS))
    lengths, room = {"D": draw(st.sampled_from([64, 128]) | st.integers(2, 3000))}, 1_000_000
    room //= max(lengths["D"], 64)
    for axis in draw(st.permutations(layout[:-1])):
        lengths[axis] = draw(st.integers(1, min(room, 1100)))
        room //= lengths[axis]
    pairs = lengths["D"] // 2
    return Workload(
        operator,
        tuple(lengths[axis] for axis in layout),
        draw(dtypes),
        interleaved=draw(st.booleans()),
        layout=layout,
        kv_heads=draw(st.integers(1, lengths["H"])) if with_k else None,
        rotary_dim=2 * draw(st.just(pairs) | st.integers(1, pairs)),
        positions=draw(st.booleans()),
    )


@many
@given(swiglus(), socs, tunings)
def test_swiglu_plans_cover_balance_and_fit(workload, soc, tuning):
    check(workload, soc, tuning)


@many
@given(ropes(), socs, tunings)
def test_rope_plans_cover_balance_and_fit(workload, soc, tuning):
    check(workload, soc, tuning)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("label", cases("LLaMA-7B"))
def test_a_plan_counts_every_buffer(label, dtype):
    """A plan that overlooked one would stay as it is when UB shrinks to just below what the kernel took."""
    for call in workload_of(cases("LLaMA-7B", 256)[label], dtype).calls():
        smaller = replace(SOCS[0], ub_bytes=schedule(call, SOCS[0], Tuning())["ub_bytes"] - 32)
        assert schedule(call, smaller, Tuning())["ub_bytes"] <= smaller.ub_bytes


@pytest.mark.parametrize("soc", SOCS, ids=lambda soc: soc.name)
def test_the_cores_grow_with_the_work(soc):
    def cores(operator, *shape):
        return len(check(Workload(operator, shape), soc)["cores"])

    assert cores("swiglu", 1, 1, 256) == cores("rope", 1, 1, 2, 64) == 1
    assert 1 < cores("swiglu", 1, 1, 11008) <= 8
    # One token, or one token of each sequence, is shared out if it is large. Half of the cores fill memory.
    for large in [
        ("swiglu", 1, 1, 2**23),
        ("swiglu_packed", 1, 1, 2**24),
        ("rope_qk", 1, 1, 2**15, 128),
        ("rope_qk", 1024, 1, 32, 128),
    ]:
        assert cores(*large) > soc.vector_cores / 2


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_swiglu_splits_on_512_bytes(dtype):
    plan = check(Workload("swiglu", (423, 11001), dtype), SOCS[0])["plan"]
    assert plan["tile"] * {"float16": 2, "float32": 4}[dtype] % 512 == 0


def test_offsets_do_not_wrap_at_32_bits():
    # The last row starts at element 2,949,083,136.
    report = check(Workload("swiglu", (80000, 36864)), SOCS[0])
    assert sum(core["written_bytes"] for core in report["cores"]) == 2 * (2_949_083_136 + 36864)
