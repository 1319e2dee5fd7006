"""Compiles the native libraries. Metadata is in pyproject.toml.

They are plain shared libraries that MindSpore and ctypes load, not Python extensions.
CXX picks the compiler, CXXFLAGS adds flags, and MS_CUSTOM_OPS_WERROR=1 makes warnings errors.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, PlatformError

COMMON_FLAGS = [
    "-std=c++17", "-O2", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wall", "-Wextra", "-I.",
    "-ffp-contract=off",  # only the multiply-adds that we spell out are fused
    "-D_GLIBCXX_USE_CXX11_ABI=0",  # as the MindSpore wheel
]  # fmt: skip

# Files in a cpu/simd folder are compiled once per instruction set. The baseline links first.
ISA_FLAGS = {
    "x86_64": {
        "baseline": [],
        "avx2": ["-mavx2", "-mfma", "-mf16c"],
        "avx512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mf16c"],
    },
    "aarch64": {"baseline": [], "neon": []},
}

# A kernel includes headers by their bare names, as in CANN's one flat folder. These are the shared ones.
SHARED_KERNELS = [f"-Iop_impl/{family}/op_kernel" for family in ("common", "rms_norm", "rope")]
EMULATOR_INCLUDES = ["-Iop_impl/emulator/include", *SHARED_KERNELS, "-Itiling"]

Unit = tuple[Path, list[str]]  # a source file and its own flags


def units(*patterns: str, flags: list[str] | None = None) -> list[Unit]:
    return [(source, flags or []) for pattern in patterns for source in sorted(Path("op_impl").glob(pattern))]


def cpu_units(machine: str) -> list[Unit]:
    result = units("common/aot/*.cpp", "*/cpu/*.cpp")
    for isa, flags in ISA_FLAGS.get(machine, {"baseline": []}).items():
        defines = [f"-DMCO_ISA={isa}", f"-DMCO_ISA_{isa.upper()}"]
        result += units("*/cpu/simd/*.cpp", flags=["-O3", *defines, *flags])
    return result


def machine_units() -> list[Unit]:
    """The emulator without any operator."""
    return units("common/aot/*.cpp") + units("emulator/**/*.cpp", flags=EMULATOR_INCLUDES)


def emulator_units(_machine: str) -> list[Unit]:
    return machine_units() + units("*/emulator.cpp", "studies/*.cpp", flags=EMULATOR_INCLUDES)


LIBRARIES = {"libmco_cpu": cpu_units, "libmco_emulator": emulator_units}
SHARED_FLAGS = ["-shared", "-ldl", "-Wl,-z,defs,-z,nodelete,-Bsymbolic"]

# What `ms-custom-ops build-ascend` hands to CANN.
ASCEND_SOURCES = ["op_impl/*/op_host/*", "op_impl/*/op_kernel/*", "op_impl/common/CMakeLists.txt", "tiling/*"]


def is_fresh(target: Path) -> bool:
    """Whether an object file is newer than every file that the compiler listed for it."""
    try:
        sources = target.with_suffix(".d").read_text().replace("\\\n", " ").split(": ", 1)[1].split()
        return all(os.path.getmtime(source) <= target.stat().st_mtime for source in sources)
    except OSError:
        return False


def copy_files(patterns: list[str], target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    for file in (file for pattern in patterns for file in Path().glob(pattern)):
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target / file)


class BuildNative(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def run(self) -> None:
        if sys.platform != "linux":
            raise PlatformError(
                f"ms_custom_ops needs Linux, as MindSpore's custom operators do, not {platform.system()}. "
                "Install it in a Linux container, a virtual machine or WSL."
            )
        compiler = shlex.split(os.environ.get("CXX") or "c++")
        if shutil.which(compiler[0]) is None:
            raise CompileError(
                f"ms_custom_ops compiles its kernels, and found no C++ compiler '{compiler[0]}'. "
                "Install g++ 9 or later (apt install g++, dnf install gcc-c++), or set CXX to yours."
            )
        machine = subprocess.check_output([*compiler, "-dumpmachine"], text=True).split("-")[0]
        command = [*compiler, *COMMON_FLAGS, *shlex.split(os.environ.get("CXXFLAGS", ""))]
        if os.environ.get("MS_CUSTOM_OPS_WERROR") == "1":
            command.append("-Werror")
        self.inplace = self.inplace or self.editable_mode
        for extension in self.extensions:
            library = Path(self.get_ext_fullpath(extension.name))
            self.link(command, LIBRARIES[library.stem](machine), library, SHARED_FLAGS)
        copy_files(ASCEND_SOURCES, library.parent / "src")
        # What ms_custom_ops.ascendc compiles a user's kernel against, and links it with.
        copy_files(["op_impl/emulator/**/*.h"], library.parent / "include")
        self.link(command, machine_units(), library.with_name("machine.o"), ["-r", "-nostdlib"])

    def link(self, command: list[str], sources: list[Unit], target: Path, flags: list[str]) -> None:
        with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
            objects = list(pool.map(lambda unit: self.compile(command, *unit), sources))
        target.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that a process that has the old library mapped keeps running.
        staged = target.with_suffix(".new")
        self.call([*command, *objects, *flags, "-o", str(staged)])
        staged.replace(target)

    def compile(self, command: list[str], source: Path, flags: list[str]) -> str:
        command = [*command, *flags, "-c", str(source)]
        target = Path(self.build_temp, f"{source.stem}-{zlib.crc32(shlex.join(command).encode()):08x}.o")
        if self.force or not is_fresh(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            self.call([*command, "-MMD", "-o", str(target)])
        return str(target)

    def call(self, command: list[str]) -> None:
        if subprocess.run(command, check=False).returncode != 0:
            raise CompileError(f"this command failed: {shlex.join(command)}")


setup(
    ext_modules=[Extension(f"ms_custom_ops._native.{name}", sources=[]) for name in LIBRARIES],
    cmdclass={"build_ext": BuildNative},
)
