"""Launches kernels without MindSpore, on each instruction set and emulated chip, between guard bytes.

MCO_TEST_RUNNER, a command that starts runner.cpp, moves the launches to another build of the libraries.
MCO_TEST_ISAS then names that build's instruction sets, if they are not this machine's,
and MCO_TEST_BACKENDS=cpu leaves the emulator out.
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

from ms_custom_ops import specs
from ms_custom_ops.backends import cpu, library

GUARD, GUARD_BYTES = 0xA5, 128
ISAS = os.environ.get("MCO_TEST_ISAS", "").split() or cpu.configure().available_isas
BACKENDS = os.environ.get("MCO_TEST_BACKENDS", "cpu emulator").split()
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

    def has(self, name):
        return self.backend in library.load("cpu").schemas[name].backends

    def run(self, name, arrays, attrs=()):
        """The outputs, then the inputs that the kernel writes."""
        schema = library.load("cpu").schemas[name]
        inputs = [Buffer.make(x.shape, x.dtype, self.shift, 0) for x in arrays]
        for buffer, x in zip(inputs, arrays, strict=True):
            buffer.array[...] = x
        outputs = [
            Buffer.make(*y, self.shift, GUARD_BYTES) for y in specs.Launch(name, arrays, attrs).outputs()
        ]
        variables = {
            "MS_CUSTOM_OPS_ISA": self.isa,
            "MS_CUSTOM_OPS_THREADS": str(self.threads),
            "MS_CUSTOM_OPS_SOC": self.soc,
        }
        launch = self._in_runner if "MCO_TEST_RUNNER" in os.environ else self._here
        labels = schema.arguments(len(arrays))
        written = [x for x, label in zip(inputs, labels, strict=True) if label in schema.written]
        launch(name, inputs, attrs, outputs, variables)
        assert all(y.guards_are_whole() for y in outputs), "a write outside an output"
        for buffer, before, label in zip(inputs, arrays, labels, strict=True):
            assert label in schema.written or buffer.array.tobytes() == before.tobytes(), (
                f"{label} was written"
            )
        return [y.array for y in outputs + written]

    def check(self, name, arrays, attrs=()):
        """Run, and hold the results to float64."""
        results = self.run(name, arrays, attrs)
        excess = [e.excess(y) for y, e in zip(results, specs.expected(name, arrays, attrs), strict=True)]
        assert max(excess) <= 1, f"{name} on {self!r}: {excess} of the error bound"
        return results

    def launches(self, call):
        """The call's forward launch and its gradient's, if this backend has their kernels."""
        forward = call.launch()
        if not self.has(forward.kernel):
            return []
        backward = call.differentiable and call.gradient_launch(call.douts(), self.run(*forward))
        return [launch for launch in (forward, backward) if launch and self.has(launch.kernel)]

    def check_both_ways(self, call):
        for launch in self.launches(call):
            self.check(*launch)

    def _here(self, name, inputs, attrs, outputs, variables):
        arrays = [x.array for x in inputs + outputs]
        copies = [arrays] + [[x.copy() for x in arrays] for _ in range(self.callers - 1)]

        def launch(own):
            library.load(self.backend).bind(name, own[: len(inputs)], attrs, own[len(inputs) :])()

        try:
            with mock.patch.dict(os.environ, variables), ThreadPoolExecutor(self.callers) as pool:
                cpu.configure()
                list(pool.map(launch, copies))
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
        for y in inputs + outputs:
            y.raw[...] = np.frombuffer(runner.stdout.read(y.raw.size), np.uint8)


@functools.cache
def _runner():
    process = subprocess.Popen(
        shlex.split(os.environ["MCO_TEST_RUNNER"]), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    atexit.register(process.communicate)
    return process


CPU_ENGINES = [Engine("cpu", isa) for isa in ISAS]
ENGINES = CPU_ENGINES + [Engine("emulator")] * ("emulator" in BACKENDS)
