"""The settings of the CPU kernels."""

import ctypes
from dataclasses import dataclass

from . import library


@dataclass(frozen=True)
class Settings:
    isa: str
    threads: int
    available_isas: list[str]


def configure() -> Settings:
    """Read MS_CUSTOM_OPS_ISA and MS_CUSTOM_OPS_THREADS, and raise here rather than inside a graph."""
    native, report = library.load("cpu"), ctypes.c_char_p()
    native.raise_for(native.dll.mco_cpu_configure(ctypes.byref(report)))
    isa, threads, available = (report.value or b"").decode().split(";")
    return Settings(isa, int(threads), available.split(", "))
