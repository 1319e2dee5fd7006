"""The timing model against the vendor's measurements, and against cases small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from ms_custom_ops.backends import library
from ms_custom_ops.timing.model import Model
from ms_custom_ops.timing.native import Tuning, find_soc, schedule
from ms_custom_ops.timing.profiler import profile
from ms_custom_ops.timing.validation import ROWS
from ms_custom_ops.timing.workloads import Workload

SOC = find_soc("Ascend910B1")
LONG_TRACES = ("Add: scalar loop, 1 core", "Copy: 1 row of 128 bytes")


def time_of_a_part(row, share):
    inputs = [replace(x, shape=(x.shape[0] // share, x.shape[1])) for x in row.call.inputs]
    return replace(row, call=replace(row.call, inputs=inputs)).modelled_us()


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_as_near_the_vendor_as_the_manual_says(row):
    if row.name in LONG_TRACES:  # these are bound by one pipe, so their time is linear in the rows
        one, two = time_of_a_part(row, 128), time_of_a_part(row, 64)
        modelled = one + 127 * (two - one)
    else:
        modelled = row.modelled_us()
    allowed = 0.04 if row.fitted else 0.14 if row.name.startswith("Matmul") else 0.12
    assert modelled == pytest.approx(row.measured_us, rel=allowed)


def test_one_tile_takes_the_sum_of_its_stages():
    m, (call,) = Model(), Workload("add", (4096,)).calls()
    load = 2 * 8192 / m.core_memory_rate + m.read_latency
    add = m.vector_start + 2 * 32  # x and y are 8192 bytes apart, so in the same banks
    store = 8192 / m.core_write_rate + m.write_latency
    cycles = schedule(call, SOC, Tuning(1, 4096, 1))["cycles"]
    assert cycles == pytest.approx(m.launch + m.issue + load + add + store)


@pytest.mark.parametrize("buffers", [1, 2])
def test_the_schedule_keeps_to_the_queues(buffers):
    steps = profile(Workload("add", (8, 2048)), SOC, Tuning(buffers, 128, 8), listed_cores=1).timeline
    loads, adds, stores = (
        [step for step in steps if step.pipe == pipe] for pipe in ("mte2", "vector", "mte3")
    )
    assert (len(loads), len(adds), len(stores)) == (32, 16, 16)
    for tile, add in enumerate(adds):
        assert loads[2 * tile + 1].end_us <= add.start_us < add.end_us <= stores[tile].start_us
        if tile >= buffers:
            assert adds[tile - buffers].end_us <= loads[2 * tile].start_us
            assert stores[tile - buffers].end_us <= add.start_us
    assert (loads[2].start_us < adds[0].end_us) == (buffers == 2)


def test_scattered_positions_take_a_copy_each():
    (call,) = Workload("rope", (1, 4096, 1, 128), positions=True).calls()
    positions = call.inputs[-1]
    reversed_ = replace(
        call, inputs=[*call.inputs[:-1], replace(positions, values=positions.values[::-1].copy())]
    )
    in_order, scattered = (schedule(c, SOC, Tuning(), listed_cores=1)["cores"][0] for c in (call, reversed_))
    assert len(scattered["events"]) > len(in_order["events"])
    assert scattered["read_bytes"] == in_order["read_bytes"]


def test_a_failed_trace_leaves_the_emulator_computing():
    with pytest.raises(RuntimeError, match="bytes of UB"):
        profile(Workload("add", (8, 2048)), SOC, Tuning(tile=100_000))
    x = np.arange(1001, dtype=np.float16)
    for scalar in (False, True):
        np.testing.assert_array_equal(library.load("emulator").run("add", [x, x], [False, scalar])[0], 2 * x)


def test_the_unfused_baseline_computes_swiglu():
    run = library.load("emulator").run
    gate, up = np.random.default_rng(0).normal(size=(2, 30_001)).astype(np.float32)
    (y,) = run("multiply", [*run("multiply", [*run("sigmoid", [gate]), gate]), up])
    gate = gate.astype(np.float64)
    np.testing.assert_allclose(y, gate / (1 + np.exp(-gate)) * up, rtol=2e-6)
