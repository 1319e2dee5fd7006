"""Compiles a kernel with the emulator's machine, or op_host with its stand-in for CANN, and keeps the result."""

import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..backends.library import NATIVE_DIR
from . import device_code, diagnostics, headers, source

HEADERS = NATIVE_DIR / "include"
MACHINE = NATIVE_DIR / "machine.o"

# The first row has to agree with setup.py, which compiled the machine. CANN's compiler finds `ReduceSum<float>(x)`
# through its arguments' namespace, which g++ does from C++20 on.
FLAGS = [
    "-fPIC", "-pthread", "-fvisibility=hidden", "-ffp-contract=off", "-D_GLIBCXX_USE_CXX11_ABI=0",
    "-std=c++2a", "-O1", "-g1", "-fno-strict-aliasing", "-ffunction-sections", "-Werror=return-type",
]  # fmt: skip
HOST_FLAGS = ["-std=c++17", "-w", "-fPIC"]


def cache_dir() -> Path:
    return Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ms_custom_ops", "kernels"
    )


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def _run(path: Path, arguments: Sequence[str | Path], text: str = "") -> str:
    command = [*_compiler(), *arguments]
    try:
        done = subprocess.run(
            command,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},  # diagnostics reads the messages
        )
    except FileNotFoundError as error:
        raise RuntimeError(
            f"a kernel needs a C++ compiler, and there is no '{command[0]}'. Install g++ 9 or later, or set CXX."
        ) from error
    if done.returncode != 0:
        raise RuntimeError(diagnostics.explain(path.name, done.stderr))
    return done.stdout


def _preprocess(path: Path, flags: Sequence[str], folders: Sequence[Path], unit: str) -> str:
    search = [*(f"-I{folder}" for folder in folders), f"-idirafter{headers.empty_ones(cache_dir())}"]
    return _run(path, [*flags, *search, "-fno-working-directory", "-E", "-xc++", "-"], unit)


def _make(
    path: Path, suffix: str, flags: Sequence[str], unit: str = "", objects: Sequence[Path] = ()
) -> Path:
    """What the compiler makes of a preprocessed text and of object files, from the cache if it is there."""
    key = hashlib.sha256(shlex.join([*_compiler(), *flags, unit]).encode())
    for file in objects:
        key.update(file.read_bytes())
    target = cache_dir() / f"{path.stem}-{key.hexdigest()[:24]}{suffix}"
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            file, staged = Path(folder, "unit.ii"), Path(folder, target.name)
            file.write_text(unit, "utf-8")
            _run(path, [file, *objects, *flags, "-o", staged])
            staged.replace(target)  # whole or absent, for another process that builds the same
    return target


def preprocess(
    path: Path, entry: str, defines: Mapping[str, Any], include_dirs: Sequence[Path], tiling: str
) -> str:
    """All the text that decides what the kernel's library will be."""
    unit = f"""#include "op_impl/emulator/host/entry.h"
{tiling}
{device_code.MARKING}
#include "{path}"
MCO_USER_ENTRY({device_code.linked_name(entry)})
"""
    folders = [HEADERS / "op_impl/emulator/include", HEADERS, *include_dirs]
    return _preprocess(path, [*FLAGS, *source.macro_flags(defines)], folders, unit)


def build(path: Path, preprocessed: str) -> Path:
    flags = [*FLAGS, "-shared", "-ldl", "-Wl,-z,defs,--gc-sections,-Bsymbolic"]
    return _make(path, ".so", flags, preprocessed, [MACHINE])


def build_host(
    project: Path, files: Sequence[Path], defines: Mapping[str, Any], include_dirs: Sequence[Path]
) -> Path:
    """The program of op_impl/emulator/cann/op_build.h, with these files of op_host."""
    cann, objects = HEADERS / "op_impl/emulator/cann", []
    for file in [*files, cann / "op_build.h"]:
        unit = _preprocess(
            file,
            [*HOST_FLAGS, *source.macro_flags(defines)],
            [*include_dirs, cann],
            f'#include "cann.h"\n#include "{file}"\n',
        )
        objects.append(_make(file, ".o", [*HOST_FLAGS, "-c"], unit))
    # A function that is missing is an error when it is called: projects name some that only other chips use.
    linking = "-Wl,--unresolved-symbols=ignore-all,--export-dynamic,-z,lazy"
    return _make(project / "op_host", ".host", [linking], objects=objects)


def with_crash_site(message: str, library: Path) -> str:
    """Put the kernel's file and line in place of the offsets that op_impl/emulator/host/crash.h describes."""

    def site(found: re.Match[str]) -> str:
        lines = subprocess.check_output(["addr2line", "-i", "-e", library, *found[1].split()], text=True)
        for file, line in re.findall(r"^(/.*):(\d+)", lines, re.MULTILINE):
            if diagnostics.is_the_authors(file):
                return f"{Path(file).name}:{line}"
        return "an unknown line"

    return re.sub(r"code at ([0-9a-f ]+):0", site, message)
