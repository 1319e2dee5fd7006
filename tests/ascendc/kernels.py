"""The Python side of this folder's kernels."""

import ctypes
from pathlib import Path

SCALE = Path(__file__).with_name("scale.asc")
NO_BARRIER, RAW_POINTER, DIVISION, SAME_PLACE, READS_NEIGHBOUR, REPEATS_BY_DATA, SUMS = range(1, 8)
READS_BACK, READS_REGISTER, SCATTERS = range(8, 11)


class Options(ctypes.Structure):
    _fields_ = (("mistake", ctypes.c_int32), ("offset", ctypes.c_float))


class ShiftTiling(ctypes.Structure):
    _fields_ = (("length", ctypes.c_uint32), ("shifts", ctypes.c_float * 2))


def site_of(text):
    (line,) = [i for i, line in enumerate(SCALE.read_text().splitlines(), 1) if text in line]
    return f"scale.asc:{line}"
