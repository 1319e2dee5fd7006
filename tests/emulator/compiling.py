"""Builds test kernels, and links them with the emulator's machine."""

import ctypes
import os
import shlex
import subprocess
from pathlib import Path

from ms_custom_ops.ascendc.compiler import FLAGS, MACHINE

ROOT = Path(__file__).parents[2]
EMULATOR = ROOT / "op_impl" / "emulator"


def compile_kernels(source, folder):
    compiler, target = shlex.split(os.environ.get("CXX") or "c++"), folder / "kernels.so"
    flags = [*FLAGS, "-O0", "-fvisibility=default", f"-I{ROOT}", f"-I{EMULATOR}/include"]
    subprocess.run(
        [*compiler, *flags, source, MACHINE, "-shared", "-ldl", "-Wl,-Bsymbolic", "-o", target], check=True
    )
    return ctypes.CDLL(str(target))
