"""The process that takes the measurements.

MindSpore never frees a compiled graph's arguments, so the process is replaced whenever it has grown large.
"""

import functools
from typing import Any

import mindspore as ms

from ..backends import cpu
from ..specs import Row
from . import studies
from .contenders import contenders
from .peak import megabytes
from .process import Process
from .pytorch import PyTorch
from .timing import compare

MOST_MEGABYTES = 4000


class Worker:
    def __init__(self, backend: str, rounds: int | None, with_torch: bool, short: bool) -> None:
        self.options = backend, rounds, with_torch, short
        self.process: Process | None = None

    def measure(self, job: Row | str) -> Any:
        """A row's timings, or the figures of the study with that name."""
        # Importing MindSpore sets OMP_NUM_THREADS=1, which would hold the worker's BLAS to one thread.
        variables = {"OPENBLAS_NUM_THREADS": str(cpu.configure().threads)}
        self.process = self.process or Process("the measuring process", variables)
        keep = False
        try:
            result, size = self.process.call(_measure, job, *self.options)
            keep = size < MOST_MEGABYTES
        finally:
            if not keep:
                self.close()
        return result

    def close(self) -> None:
        if self.process:
            self.process.close()
        self.process = None


@functools.cache
def _set_up(backend: str, rounds: int | None, with_torch: bool, short: bool) -> studies.Setup:
    ms.set_context(mode=ms.GRAPH_MODE)
    return studies.Setup(backend, rounds, PyTorch(cpu.configure().threads) if with_torch else None, short)


def _measure(job: Row | str, *options: Any) -> tuple[Any, float]:
    setup = _set_up(*options)
    result: Any = (
        studies.load(job).measure(setup)
        if isinstance(job, str)
        else compare(contenders(job, setup.backend, setup.torch), setup.rounds)
    )
    if setup.torch:
        setup.torch.forget()
    return result, megabytes("VmRSS")
