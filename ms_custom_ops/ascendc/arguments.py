"""Checks Python's arguments against an entry's parameters, and lays them out for it."""

import ctypes
import math
import numbers
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from .source import DTYPES


@dataclass(frozen=True)
class Output:
    """An array that the kernel has to write in full, and may not read before it does."""

    array: np.ndarray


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
    IN_PLACE = 3


@dataclass
class Memory:
    """What a pointer leads to."""

    name: str
    role: Role
    array: np.ndarray | None
    bytes: int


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
        self.structs: list[Memory] = []
        self._address_of = address_of
        self.values = [
            struct.pack("P", self._pointer(parameter, arg))
            if parameter.is_pointer
            else _value(parameter, arg)
            for parameter, arg in zip(parameters, args, strict=True)
        ]

    @property
    def placeholders(self) -> list[str]:
        return [tensor.name for tensor in self.tensors if tensor.array is None]

    def _pointer(self, parameter: Parameter, arg: Any) -> int:
        if arg is None:
            return 0
        if isinstance(arg, ctypes.Structure | bytes):
            copy = np.frombuffer(bytes(arg), np.uint8).copy()
            self.structs.append(Memory(parameter.name, Role.INPUT, copy, copy.nbytes))
            return copy.ctypes.data
        return self._address_of(self._index_of(_memory(parameter, arg)))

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


def _memory(parameter: Parameter, arg: Any) -> Memory:
    name, array = parameter.name, arg.array if isinstance(arg, Output) else arg
    if not isinstance(array, np.ndarray | Placeholder):
        raise TypeError(
            f"{name} is a pointer, and takes a NumPy array, a ctypes struct or None, not {type(array).__name__}"
        )
    dtype = array.dtype if isinstance(array.dtype, str) else np.dtype(array.dtype).name
    if dtype not in DTYPES or (parameter.dtype and dtype != parameter.dtype):
        raise TypeError(f"{name} is {dtype}, but needs to be {parameter.dtype or ' or '.join(DTYPES)}")
    role = Role.OUTPUT if isinstance(arg, Output) else Role.IN_PLACE
    if isinstance(array, Placeholder):
        if min(array.shape, default=0) < 0:
            raise ValueError(f"{name} has the shape {list(array.shape)}, with a negative length")
        size = 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize
        return Memory(name, role, None, math.prod(array.shape) * size)
    if not array.flags.c_contiguous or not array.dtype.isnative:
        raise ValueError(f"{name} is not contiguous in this machine's byte order; use np.ascontiguousarray")
    if not array.flags.writeable and role == Role.OUTPUT:
        raise ValueError(f"{name} is an Output, but read-only")
    return Memory(name, role if array.flags.writeable else Role.INPUT, array, array.nbytes)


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
