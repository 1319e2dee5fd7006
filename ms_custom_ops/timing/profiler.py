"""Models a workload on a chip, with one plan or with many."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ms_custom_ops.timing import native
from ms_custom_ops.timing.model import Soc, bound_us
from ms_custom_ops.timing.native import Tuning
from ms_custom_ops.timing.report import Profile
from ms_custom_ops.timing.workloads import Workload

SWEPT_TILES = (
    256, 512, 768, 1024, 1536, 2048, 2560, 3072, 4096, 4608, 5120, 6144, 7680, 8192, 10240, 12288, 16384,
)  # fmt: skip
SWEPT_CORES = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40, 48)


def profile(workload: Workload, soc: Soc, tuning: Tuning | None = None, listed_cores: int = 0) -> Profile:
    """Every launch finds its inputs in memory, unless `warm_l2` lets it find the last one's in L2."""
    result, calls = Profile(subject=str(workload)), workload.calls()
    resident: list[int] = []
    for step, call in enumerate(calls):
        report = native.schedule(call, soc, tuning or Tuning(), resident, listed_cores)
        result.append(call, report, soc)
        if workload.options["warm_l2"]:
            # sigmoid(gate) leaves both inputs of the first product; that leaves one of the second.
            kept = [0, 1] if step == 0 and not report["plan"]["bypass_l2"] else [0]
            resident = [] if report["l2_overflows"] else kept
    (whole,) = workload.fused().calls()
    result.bound_us = bound_us(soc, sum(x.bytes for x in whole.inputs), sum(y.bytes for y in whole.written()))
    return result


def sweep_grid(workload: Workload, soc: Soc, fixed: Tuning) -> list[Tuning]:
    """The plans that a sweep tries, in the choices that `fixed` leaves open.

    Plans with over 64 tiles on a core have long traces, so of those it keeps only the ones with a chance:
    tiles of 2048 or more, on most of the cores.
    """
    elements = math.prod(workload.shape)
    grid = [
        replace(fixed, buffers=buffers, tile=tile, cores=cores)
        for buffers in ([fixed.buffers] if fixed.buffers else [1, 2])
        for tile in ([fixed.tile] if fixed.tile else SWEPT_TILES)
        for cores in ([fixed.cores] if fixed.cores else [n for n in SWEPT_CORES if n <= soc.vector_cores])
    ]
    ample_cores, ample_tile = 0.8 * max(t.cores for t in grid), min(2048, max(t.tile for t in grid))
    return [
        t
        for t in grid
        if elements <= 64 * t.tile * t.cores or (t.cores >= ample_cores and t.tile >= ample_tile)
    ]


def sweep(workload: Workload, soc: Soc, grid: list[Tuning]) -> Iterator[Profile | None]:
    """The profile of each plan in turn, or None for one that does not fit in UB."""
    for tuning in grid:
        try:
            yield profile(workload, soc, tuning)
        except RuntimeError as error:
            if "bytes of UB" not in str(error):
                raise
            yield None
