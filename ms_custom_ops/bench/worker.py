"""The process that takes the measurements.

MindSpore never frees a compiled graph's arguments, so the process is replaced whenever it has grown large.
"""

import functools
import multiprocessing
import os
import resource
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any
from unittest import mock

import mindspore as ms

from ..backends import cpu
from .cases import Case
from .contenders import contenders
from .studies import STUDIES, Setup
from .timing import compare
from .torch_process import TorchProcess

MOST_KILOBYTES = 4 * 2**20


class Worker:
    def __init__(self, backend: str, rounds: int, with_torch: bool) -> None:
        # Importing MindSpore sets OMP_NUM_THREADS=1, which would hold the worker's BLAS to one thread.
        self.environment = {"OPENBLAS_NUM_THREADS": str(cpu.configure().threads)}
        self.options = backend, rounds, with_torch
        self.pool: ProcessPoolExecutor | None = None

    def measure(self, job: Case | str) -> Any:
        """A row's timings, or the figures of the study with that name."""
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with mock.patch.dict(os.environ, self.environment):
            future = self.pool.submit(_measure, job, *self.options)
        try:
            result, kilobytes = future.result()
        except BrokenProcessPool:
            raise RuntimeError(
                f"the process that measured '{job}' died, perhaps for lack of memory"
            ) from None
        if kilobytes > MOST_KILOBYTES:
            self.close()
        return result

    def close(self) -> None:
        if self.pool:
            self.pool.shutdown()
        self.pool = None


@functools.cache
def _set_up(backend: str, rounds: int, with_torch: bool) -> Setup:
    ms.set_context(mode=ms.GRAPH_MODE)
    return Setup(backend, rounds, TorchProcess(cpu.configure().threads) if with_torch else None)


def _measure(job: Case | str, *options: Any) -> tuple[Any, int]:
    setup = _set_up(*options)
    result: Any = (
        STUDIES[job](setup)
        if isinstance(job, str)
        else compare(contenders(job, setup.backend, setup.torch), setup.rounds)
    )
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
