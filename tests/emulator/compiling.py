"""Builds test kernels together with the emulator's machine."""

import ctypes
import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
EMULATOR = ROOT / "op_impl" / "emulator"
MACHINE = "buffer_queue core cube fault global_memory lanes ordering trace unified_buffer"


def compile_kernels(source, folder):
    compiler, target = shlex.split(os.environ.get("CXX") or "c++"), folder / "kernels.so"
    flags = ["-std=c++17", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-gnu-unique"]
    includes = [f"-I{ROOT}", f"-I{EMULATOR}/include"]
    machine = [f"-include{EMULATOR / name}.cpp" for name in MACHINE.split()]
    subprocess.run([*compiler, *flags, *includes, *machine, source, "-o", target], check=True)
    return ctypes.CDLL(str(target))
