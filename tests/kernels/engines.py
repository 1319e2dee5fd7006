"""Launches kernels without MindSpore, on each instruction set and emulated chip, between guard bytes.

MCO_TEST_RUNNER, a command that starts runner.cpp, moves the launches to another build of the libraries.
MCO_TEST_ISAS then names that build's instruction sets, if they are not this machine's.
"""

import atexit
import dataclasses
import functools
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

from ms_custom_ops.backends import cpu, library
from ms_custom_ops.verify import float64

GUARD, GUARD_BYTES = 0xA5, 128
ISAS = os.environ.get("MCO_TEST_ISAS", "").split() or cpu.configure().available_isas
SOCS = ["Ascend910B1", "Ascend910B2", "Ascend910B3", "Ascend910B4"]


@dataclasses.dataclass
class Buffer:
    """An array inside raw bytes. An input ends where its bytes do, so that a sanitizer sees an over-read."""

    raw: np.ndarray
    offset: int
    array: np.ndarray

    @classmethod
    def make(cls, shape, dtype, shift, guard_bytes):
        dtype = np.dtype(dtype)
        offset, size = guard_bytes + shift * dtype.itemsize, int(np.prod(shape)) * dtype.itemsize
        raw = np.full(offset + size + guard_bytes, GUARD, np.uint8)
        return cls(raw, offset, raw[offset : offset + size].view(dtype).reshape(shape))

    def guards_are_whole(self):
        return (self.raw[: self.offset] == GUARD).all() and (
            self.raw[self.offset + self.array.nbytes :] == GUARD
        ).all()


@dataclasses.dataclass(frozen=True)
class Engine:
    backend: str
    isa: str = ISAS[-1]
    threads: int = 2
    soc: str = SOCS[2]
    shift: int = 0  # misaligns every tensor by this many elements
    callers: int = 1  # threads that make the same launch at once

    def __str__(self):
        return f"cpu-{self.isa}" if self.backend == "cpu" else self.backend

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def run(self, name, arrays, attrs=()):
        shapes, dtypes = library.load("cpu").check(
            name, [x.shape for x in arrays], [x.dtype.name for x in arrays], attrs
        )
        inputs = [Buffer.make(x.shape, x.dtype, self.shift, 0) for x in arrays]
        for buffer, x in zip(inputs, arrays, strict=True):
            buffer.array[...] = x
        outputs = [Buffer.make(*spec, self.shift, GUARD_BYTES) for spec in zip(shapes, dtypes, strict=True)]
        variables = {
            "MS_CUSTOM_OPS_ISA": self.isa,
            "MS_CUSTOM_OPS_THREADS": str(self.threads),
            "MS_CUSTOM_OPS_SOC": self.soc,
        }
        launch = self._in_runner if "MCO_TEST_RUNNER" in os.environ else self._here
        launch(name, inputs, attrs, outputs, variables)
        assert all(y.guards_are_whole() for y in outputs), "a write outside an output"
        assert all(b.array.tobytes() == x.tobytes() for b, x in zip(inputs, arrays, strict=True)), (
            "an input was written"
        )
        return [y.array for y in outputs]

    def check(self, name, arrays, attrs=()):
        """Run, and hold the results to float64."""
        results = self.run(name, arrays, attrs)
        excess = [e.excess(y) for y, e in zip(results, float64.expected(name, arrays, attrs), strict=True)]
        assert max(excess) <= 1, f"{name} on {self!r}: {excess} of the error bound"
        return results

    def check_both_ways(self, call):
        results = self.check(call.name, call.kernel_inputs, call.attrs)
        if call.name in ("swiglu_quant", "linear_swiglu"):  # no gradient kernel
            return results
        return results + self.check(*call.gradient_launch(call.douts()))

    def _here(self, name, inputs, attrs, outputs, variables):
        arrays = [x.array for x in inputs]
        copies = [[y.array for y in outputs]] + [
            [y.array.copy() for y in outputs] for _ in range(self.callers - 1)
        ]
        try:
            with mock.patch.dict(os.environ, variables), ThreadPoolExecutor(self.callers) as pool:
                cpu.configure()
                list(pool.map(lambda ys: library.load(self.backend).bind(name, arrays, attrs, ys)(), copies))
        finally:
            cpu.configure()
        assert len({b"".join(y.tobytes() for y in ys) for ys in copies}) == 1, "the callers' results differ"

    def _in_runner(self, name, inputs, attrs, outputs, variables):
        words = [self.backend, name, self.callers, len(variables), *sum(variables.items(), ())]
        words += [len(attrs), *map(float, attrs), len(inputs), len(outputs)]
        for x in inputs + outputs:
            words += [x.array.dtype.name, x.array.ndim, *x.array.shape, x.raw.size, x.offset]
        runner = _runner()
        runner.stdin.write(
            b"".join([" ".join(map(str, words)).encode(), b"\n", *[x.raw for x in inputs + outputs]])
        )
        runner.stdin.flush()
        verdict = runner.stdout.readline().decode().strip()
        assert verdict == "ok", verdict or "the runner died; its report is in the captured stderr"
        for y in outputs:
            y.raw[...] = np.frombuffer(runner.stdout.read(y.raw.size), np.uint8)


@functools.cache
def _runner():
    process = subprocess.Popen(
        shlex.split(os.environ["MCO_TEST_RUNNER"]), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    atexit.register(process.communicate)
    return process


CPU_ENGINES = [Engine("cpu", isa) for isa in ISAS]
ENGINES = [*CPU_ENGINES, Engine("emulator")]
