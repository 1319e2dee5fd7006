"""PyTorch's side of the benchmark. It runs in processes of its own, without MindSpore.

What it measures comes from `make(*arguments)`, which runs there and returns the function to call over and over.
"""

import ctypes
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

from ..specs import Row
from .peak import Peak, peak_of
from .process import Process
from .timing import Run, Turn, turn_of

COLUMNS = ("torch", "compile", "compile*")

# Pinned threads, and an allocator that keeps its pages. Without the latter, large tensors cost
# PyTorch several times as much in page faults.
FASTEST = {
    "OMP_PROC_BIND": "close",
    "OMP_PLACES": "cores",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
}

# PyTorch's BLAS keeps its best kernels for processors of which this function says yes.
MKL_ON_ANY_CPU = 'extern "C" int mkl_serv_intel_cpu_true() { return 1; }'


class PyTorch:
    def __init__(self, threads: int) -> None:
        self.variables = {"OMP_NUM_THREADS": str(threads)}
        self.process = self.start(fastest=True)

    def start(self, *, fastest: bool) -> Process:
        """The fastest setting keeps its pages, so it is not the smallest."""
        process = Process("the PyTorch process", self.variables | (FASTEST if fastest else {}))
        if fastest:
            process.call(unlock_mkl)
        return process

    def turn(self, make: Callable[..., Run], *arguments: Any) -> Turn:
        """It lasts until the row or study ends."""
        index = self.process.call(_prepare, make, *arguments)
        return lambda: self.process.call(_take_turn, index)

    def peak(self, make: Callable[..., Run], *arguments: Any) -> Peak:
        """Of the second call, in a fresh process whose allocator gives pages back."""
        with self.start(fastest=False) as process:
            return process.call(_peak, make, *arguments)

    def forget(self) -> None:
        self.process.call(_forget)


def row_run(row: Row, column: str) -> Run:
    import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16", as MindSpore does with a type of its own)
    import torch

    def tensor(x: np.ndarray) -> Any:
        if x.dtype.name == "bfloat16":  # which PyTorch does not take from NumPy
            return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(x)

    call = row.call()
    inputs = [None if x is None else tensor(x) for x in call.inputs]
    function = call.in_torch_rewritten if column == "compile*" else call.in_torch
    if column != "torch":
        function = torch.compile(function, dynamic=False, fullgraph=True)
    return (
        with_gradients(function, inputs, call.trained_inputs) if row.backward else lambda: function(*inputs)
    )


def with_gradients(function: Callable[..., Any], inputs: list[Any], trained: tuple[int, ...]) -> Run:
    import torch

    leaves = [inputs[i].requires_grad_() for i in trained]

    def floats() -> list[Any]:
        outputs = function(*inputs)
        return [y for y in (outputs if isinstance(outputs, tuple) else [outputs]) if y.is_floating_point()]

    douts = [torch.randn_like(y) for y in floats()]
    return lambda: torch.autograd.grad(floats(), leaves, douts)


_turns: list[Turn] = []


def unlock_mkl() -> None:
    """Before PyTorch is imported."""
    with tempfile.TemporaryDirectory() as folder:
        compiler = shlex.split(os.environ.get("CXX") or "c++")
        command = [*compiler, "-shared", "-fPIC", "-x", "c++", "-", "-o", f"{folder}/any_cpu.so"]
        subprocess.run(command, input=MKL_ON_ANY_CPU, text=True, check=True)
        ctypes.CDLL(command[-1], os.RTLD_GLOBAL)


def _prepare(make: Callable[..., Run], *arguments: Any) -> int:
    _turns.append(turn_of(make(*arguments)))
    return len(_turns) - 1


def _take_turn(index: int) -> list[float]:
    return _turns[index]()


def _forget() -> None:
    import torch

    _turns.clear()
    torch.compiler.reset()
    _release_pages()


def _peak(make: Callable[..., Run], *arguments: Any) -> Peak:
    run = make(*arguments)
    run()  # compiles
    _release_pages()
    return peak_of(run)


def _release_pages() -> None:
    ctypes.CDLL(None).malloc_trim(0)
