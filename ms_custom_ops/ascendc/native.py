"""A kernel's library, through op_impl/emulator/host."""

import ctypes
import json
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path

from ..timing.model import Model, Soc
from ..timing.native import find_soc
from ..timing.timeline import TRACED_CORES
from . import compiler
from .arguments import Arguments, Memory


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("role", c_int),
        ("data", c_void_p),
        ("bytes", c_int64),
        ("float_bytes", c_int),
        ("guard_bytes", c_int64),
    )


class _Site(ctypes.Structure):
    _fields_ = (("file", c_char_p), ("line", c_int))


class _Request(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("site", _Site),
        ("call", c_void_p),
        ("values", POINTER(c_char_p)),
        ("tensors", POINTER(_Tensor)),
        ("tensor_count", c_uint32),
        ("tiling_key", c_uint64),
        ("cores", c_uint32),
        ("soc", c_char_p),
        ("model", POINTER(c_double)),
        ("listed_cores", c_uint32),
        ("computes", c_bool),
    )


def _tensors(memories: Sequence[Memory]) -> ctypes.Array[_Tensor]:
    return (_Tensor * len(memories))(
        *(
            _Tensor(
                m.name.encode(),
                m.role,
                None if m.array is None else m.array.ctypes.data,
                m.bytes,
                m.float_bytes,
                m.guard_bytes,
            )
            for m in memories
        )
    )


class Library:
    def __init__(self, path: Path, entry: str, file: str, line: int) -> None:
        self._path, self._entry, self._site = path, entry.encode(), _Site(file.encode(), line)
        # PyDLL keeps the GIL, so only one launch at a time replaces the process's signal handlers.
        self._dll = ctypes.PyDLL(str(path))
        self._dll.mco_describe_entry.restype = c_char_p
        self._dll.mco_address_of.restype = c_uint64
        self._dll.mco_launch.restype = c_bool

    def parameters(self) -> list[tuple[bool, str, int]]:
        """For each: whether it is a pointer, its dtype or its elements', and its size."""
        return json.loads(self._dll.mco_describe_entry())

    def find_soc(self, name: str | None) -> Soc:
        return find_soc(name, self._dll)

    def address_of(self, tensor: int) -> int:
        return self._dll.mco_address_of(ctypes.c_size_t(tensor))

    def launch(self, cores: int, arguments: Arguments, soc: Soc, tiling_key: int, model: Model | None) -> str:
        """With a model, returns its report as JSON."""
        constants = model.values() if model else ()
        request = _Request(
            name=self._entry,
            site=self._site,
            call=ctypes.cast(self._dll.mco_call_entry, c_void_p),
            values=(c_char_p * len(arguments.values))(*arguments.values),
            tensors=_tensors(arguments.tensors),
            tensor_count=len(arguments.tensors),
            tiling_key=tiling_key,
            cores=cores,
            soc=soc.name.encode(),
            model=(c_double * len(constants))(*constants) if model else None,
            listed_cores=TRACED_CORES,
            computes=not arguments.placeholders,
        )
        reply = c_char_p()
        succeeded = self._dll.mco_launch(ctypes.byref(request), ctypes.byref(reply))
        text = (reply.value or b"").decode(errors="replace")
        if not succeeded:
            raise RuntimeError(compiler.with_crash_site(text, self._path))
        return text
