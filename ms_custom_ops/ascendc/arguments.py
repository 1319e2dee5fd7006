"""Checks Python's arguments against an entry's parameters, and lays them out for it."""

import ctypes
import math
import mmap
import numbers
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from .source import DTYPES

GUARD_BYTES = 64 << 20
_LIBC = ctypes.CDLL(None)


@dataclass(frozen=True)
class Output:
    """An array that the kernel has to write in full, and may not read before it does."""

    array: "np.ndarray | Placeholder"


@dataclass(frozen=True)
class Workspace:
    """Memory that starts with no values, and whose last ones nobody reads."""

    bytes: int


@dataclass(frozen=True)
class Placeholder:
    """Stands for an array in `profile`, which then does no arithmetic and needs no memory for it."""

    shape: tuple[int, ...]
    dtype: Any


@dataclass(frozen=True)
class Parameter:
    name: str
    is_pointer: bool
    dtype: str  # of the number, or of the elements; empty for a struct and for GM_ADDR
    bytes: int


class Role(IntEnum):
    """As in op_impl/emulator/global_memory.h."""

    INPUT = 0
    OUTPUT = 1
    WORKSPACE = 2
    IN_PLACE = 3


@dataclass
class Memory:
    """What a pointer leads to."""

    name: str
    role: Role
    array: np.ndarray | None
    bytes: int
    float_bytes: int = 0  # of an element, if it is a floating-point number
    guard_bytes: int = 0  # around `array`, if the kernel is given its real address


class Arguments:
    """`values` holds each parameter's bytes. `address_of` gives the emulator's address of a tensor."""

    def __init__(
        self, parameters: Sequence[Parameter], args: Sequence[Any], address_of: Callable[[int], int]
    ) -> None:
        if len(args) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise TypeError(
                f"the kernel takes {len(parameters)} arguments after cores ({names}), not {len(args)}"
            )
        self.tensors: list[Memory] = []
        located = [
            self._locate(p, arg) if p.is_pointer else None for p, arg in zip(parameters, args, strict=True)
        ]
        # Only now is it known which arrays nothing writes.
        addresses = [
            _guard(memory) if memory.role == Role.INPUT and memory.array is not None else address_of(index)
            for index, memory in enumerate(self.tensors)
        ]
        self.values = [
            struct.pack("P", self._pointer(parameter.name, place, addresses))
            if parameter.is_pointer
            else _value(parameter, arg)
            for parameter, arg, place in zip(parameters, args, located, strict=True)
        ]

    @property
    def placeholders(self) -> list[str]:
        return [tensor.name for tensor in self.tensors if tensor.array is None]

    def _locate(self, parameter: Parameter, arg: Any) -> Any:
        """None, the index of a tensor, or for a list the index and the shape of each of its tensors."""
        if not isinstance(arg, list):
            return None if arg is None else self._index_of(_memory(parameter, arg))
        return [
            (
                self._index_of(_memory(replace(parameter, name=f"{parameter.name}[{i}]"), item)),
                array_of(item).shape,
            )
            for i, item in enumerate(arg)
        ]

    def _pointer(self, name: str, place: Any, addresses: Sequence[int]) -> int:
        if not isinstance(place, list):
            return 0 if place is None else addresses[place]
        # As op_impl/emulator/tensor_list.h lays a list out.
        shapes = [
            word
            for i, (_, shape) in enumerate(place)
            for word in (max(len(shape), 1) | i << 32, *(shape or [1]))
        ]
        words = np.array(
            [8 * (1 + len(shapes)), *shapes, *(addresses[index] for index, _ in place)], np.uint64
        )
        self.tensors.append(Memory(name, Role.INPUT, words, words.nbytes))
        return _guard(self.tensors[-1])

    def _index_of(self, new: Memory) -> int:
        """One array that is given twice is one tensor, so that its reads and writes are checked together."""
        for index, old in enumerate(self.tensors):
            if old.array is None or new.array is None or not np.may_share_memory(old.array, new.array):
                continue
            if (old.array.ctypes.data, old.bytes) == (new.array.ctypes.data, new.bytes):
                old.role = old.role if old.role == new.role else Role.IN_PLACE
                return index
            if (old.role, new.role) != (Role.INPUT, Role.INPUT):
                raise ValueError(
                    f"{old.name} and {new.name} overlap in part. Copy one, or make both read-only"
                )
        self.tensors.append(new)
        return len(self.tensors) - 1


def _guard(memory: Memory) -> int:
    """Moves an input between stretches that cannot be read, so that a kernel can be given its real address."""
    assert memory.array is not None
    blocks, pages = (-(-memory.bytes // unit) * unit for unit in (32, mmap.PAGESIZE))
    region = np.frombuffer(mmap.mmap(-1, pages + 2 * GUARD_BYTES, mmap.MAP_PRIVATE), np.uint8)
    for start in (0, GUARD_BYTES + pages):
        _LIBC.mprotect(ctypes.c_void_p(region.ctypes.data + start), ctypes.c_size_t(GUARD_BYTES), 0)
    copy = region[GUARD_BYTES + pages - blocks :][: max(memory.bytes, 1)]
    copy[: memory.bytes] = memory.array.reshape(-1).view(np.uint8)
    memory.array, memory.guard_bytes = copy, GUARD_BYTES
    return copy.ctypes.data


def array_of(arg: Any) -> Any:
    return arg.array if isinstance(arg, Output) else arg


def dtype_of(array: np.ndarray | Placeholder) -> str:
    return array.dtype if isinstance(array.dtype, str) else np.dtype(array.dtype).name


def _memory(parameter: Parameter, arg: Any) -> Memory:
    name, array = parameter.name, array_of(arg)
    if isinstance(arg, ctypes.Structure | bytes):
        return Memory(name, Role.INPUT, np.frombuffer(bytes(arg), np.uint8), len(bytes(arg)))
    if isinstance(arg, Workspace):
        return Memory(name, Role.WORKSPACE, np.empty(arg.bytes, np.uint8), arg.bytes)
    if not isinstance(array, np.ndarray | Placeholder):
        raise TypeError(
            f"{name} is a pointer, and takes a NumPy array, a ctypes struct or None, not {type(array).__name__}"
        )
    dtype = dtype_of(array)
    if dtype not in DTYPES or (parameter.dtype and dtype != parameter.dtype):
        raise TypeError(f"{name} is {dtype}, but needs to be {parameter.dtype or ' or '.join(DTYPES)}")
    role = Role.OUTPUT if isinstance(arg, Output) else Role.IN_PLACE
    size = 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize
    float_bytes = size if "float" in dtype else 0
    if isinstance(array, Placeholder):
        if min(array.shape, default=0) < 0:
            raise ValueError(f"{name} has the shape {list(array.shape)}, with a negative length")
        return Memory(name, role, None, math.prod(array.shape) * size, float_bytes)
    if not array.flags.c_contiguous or not array.dtype.isnative:
        raise ValueError(f"{name} is not contiguous in this machine's byte order; use np.ascontiguousarray")
    if not array.flags.writeable and role == Role.OUTPUT:
        raise ValueError(f"{name} is an Output, but read-only")
    return Memory(name, role if array.flags.writeable else Role.INPUT, array, array.nbytes, float_bytes)


def _value(parameter: Parameter, arg: Any) -> bytes:
    name, dtype, given = parameter.name, parameter.dtype, type(arg).__name__
    if not dtype:
        if not isinstance(arg, ctypes.Structure | bytes):
            raise TypeError(f"{name} is a struct, and takes a ctypes struct or bytes, not {given}")
        if len(bytes(arg)) != parameter.bytes:
            raise TypeError(
                f"{name} is a struct of {parameter.bytes} bytes, but this one has {len(bytes(arg))}"
            )
        return bytes(arg)
    if "float" in dtype:
        if not isinstance(arg, numbers.Real):
            raise TypeError(f"{name} is {dtype}, and takes a number, not {given}")
        return struct.pack("d", arg)
    if not isinstance(arg, numbers.Integral | np.bool_):
        raise TypeError(f"{name} is {dtype}, and takes an integer, not {given}")
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not least <= int(arg) <= most:
        raise ValueError(f"{name} is {arg}, which {dtype} cannot hold")
    return np.array(arg, dtype).tobytes()
