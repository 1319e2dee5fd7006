"""Traces a kernel in the emulator and schedules the trace, through op_impl/emulator/timing/c_api.cpp."""

import ctypes
import json
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from ms_custom_ops.backends import library
from ms_custom_ops.specs import Tensor
from ms_custom_ops.timing.model import Model, Soc

PIPES = ("scalar", "vector", "mte2", "mte3", "cube")


@dataclass(frozen=True)
class Call:
    """One launch of an operator in the emulator's library."""

    operator: str
    inputs: Sequence[Tensor]
    attrs: Sequence[float] = ()

    def outputs(self) -> list[Tensor]:
        shapes, dtypes = library.load("emulator").check(*self.signature())
        return [Tensor(tuple(shape), dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]

    def written(self) -> list[Tensor]:
        """The outputs, and the inputs that are updated in place."""
        schema = library.load("emulator").schemas[self.operator]
        named = zip(schema.arguments(len(self.inputs)), self.inputs, strict=True)
        return self.outputs() + [x for name, x in named if name in schema.written]

    def signature(self) -> tuple[str, list[tuple[int, ...]], list[str], Sequence[float]]:
        return self.operator, [x.shape for x in self.inputs], [x.dtype for x in self.inputs], self.attrs


@dataclass(frozen=True)
class Tuning:
    """Choices forced on a plan; 0 leaves one to the plan. As in tiling/plan.h."""

    buffers: int = 0
    tile: int = 0
    cores: int = 0


class _Soc(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        *((name, ctypes.c_uint32) for name in ("vector_cores", "megahertz", "ub_bytes", "l2_mebibytes")),
    )


def find_soc(name: str | None = None, dll: ctypes.CDLL | None = None) -> Soc:
    """The named chip, or else the one that the emulator runs. Any library with its machine knows."""
    dll, found = dll or library.load("emulator").dll, _Soc()
    dll.mco_find_soc.restype = ctypes.c_char_p
    if error := dll.mco_find_soc(None if name is None else name.encode(), ctypes.byref(found)):
        raise ValueError(error.decode(errors="replace"))
    return Soc(found.name.decode(), found.vector_cores, found.megahertz, found.ub_bytes, found.l2_mebibytes)


def schedule(
    call: Call, soc: Soc, tuning: Tuning, resident: Collection[int] = (), listed_cores: int = 0
) -> dict[str, Any]:
    """The scheduler's report, in cycles. `resident` numbers the inputs that start out in L2."""
    if not 0 <= tuning.cores <= soc.vector_cores:
        raise ValueError(f"cores is {tuning.cores}, but {soc.name} has {soc.vector_cores} vector cores")
    if not (0 <= tuning.tile < 2**29 and 0 <= tuning.buffers <= 2):
        raise ValueError(f"a plan cannot have a tile of {tuning.tile} elements in {tuning.buffers} buffers")
    emulator = library.load("emulator")
    dll = emulator.dll
    dll.mco_schedule_trace.restype = ctypes.c_char_p
    addresses = [None if x.values is None else x.values.ctypes.data for x in call.inputs]
    data = (ctypes.c_void_p * (len(addresses) + len(call.outputs())))(*addresses)
    constants = Model().on(soc).values()

    dll.mco_begin_trace(ctypes.byref(_Soc(None, *astuple(soc)[1:])), (ctypes.c_uint32 * 3)(*astuple(tuning)))
    try:
        emulator.raise_for(dll.mco_run(*emulator.encode(*call.signature()), data))
        report = dll.mco_schedule_trace(
            (ctypes.c_double * len(constants))(*constants),
            ctypes.c_uint64(sum(1 << i for i in resident)),
            listed_cores,
        )
    finally:
        dll.mco_end_trace()
    if report is None:
        raise RuntimeError(f"{call.operator}: the trace is too long for this machine's memory")
    return json.loads(report)
