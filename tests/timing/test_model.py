"""The timing model against the vendor's measurements, and against cases small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from ms_custom_ops.backends import library
from ms_custom_ops.timing.model import Model
from ms_custom_ops.timing.native import Call, Tensor, Tuning, find_soc, schedule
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
    # Before the first copy: the tiling, two InitBuffers, an AllocTensor and the copy. The load hides the rest.
    start = m.launch + m.tiling_read + m.scalar_miss + 5 * m.first_fetch + m.queue_call + m.issue
    cycles = schedule(call, SOC, Tuning(1, 4096, 1))["cycles"]
    assert cycles == pytest.approx(start + load + add + store)


def test_code_and_tiling_are_fetched_once_and_slow_all_cores():
    def fetching(tokens, cores):
        (call,) = Workload("swiglu", (tokens, 4096)).calls()
        return schedule(call, SOC, Tuning(2, 4096, cores))["fetching"]

    assert fetching(512, 1) == fetching(64, 1)
    each = fetching(512, 2) - fetching(512, 1)
    assert each > Model().tiling_read + 20 * Model().first_fetch
    assert fetching(512, 48) == pytest.approx(fetching(512, 1) + 47 * each)


@pytest.mark.parametrize(("width", "ragged"), [(48, False), (50, True)])
def test_rows_that_end_inside_a_block_are_slow_to_write(width, ragged):
    steps = profile(
        Workload("swiglu_packed", (20, 2 * width), "float32"), SOC, Tuning(1, 2048, 1), 1
    ).timeline
    (store,) = (step for step in steps if step.pipe == "mte3")
    assert (store.end_us - store.start_us > SOC.microseconds(20 * Model().ragged_write)) == ragged


@pytest.mark.parametrize("mebibytes", [24, 32, 34, 64])
def test_results_leave_l2_gradually(mebibytes):
    """The bytes are those of each of three tensors, in an L2 that keeps 96 MiB."""
    soc = replace(SOC, l2_mebibytes=144)
    (call,) = Workload("add", (mebibytes << 19,)).calls()
    through_memory = schedule(call, soc, Tuning())["channel_cycles"][0] * Model().on(soc).memory_rate
    written_back = max(0, mebibytes - 32)
    assert through_memory / 2**20 == pytest.approx(2 * mebibytes + written_back, abs=1.6)


@pytest.mark.parametrize(("rows", "misses"), [(512, 512), (513, 3 * 513)])
def test_the_data_cache_keeps_32_kib(rows, misses):
    m, call = Model(), Call("scalar_probe", [Tensor((rows, 32), "float16")], (3, 0))
    report = schedule(call, SOC, Tuning(cores=1))
    reading = report["cycles"] - report["fetching"] - m.launch
    assert reading == pytest.approx(3 * rows * m.scalar_access + misses * m.scalar_miss)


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
    assert (loads[16].start_us < adds[7].end_us) == (buffers == 2)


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
