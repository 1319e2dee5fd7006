"""Compiles a kernel's file, links it with the emulator's machine, and keeps the result."""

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
from . import source

HEADERS = NATIVE_DIR / "include"
MACHINE = NATIVE_DIR / "machine.o"

# The first row has to agree with setup.py, which compiled the machine.
FLAGS = [
    "-std=c++17", "-fPIC", "-pthread", "-fvisibility=hidden", "-ffp-contract=off", "-D_GLIBCXX_USE_CXX11_ABI=0",
    "-O1", "-g1", "-fno-strict-aliasing", "-ffunction-sections", "-Werror=return-type",
]  # fmt: skip
ERROR_LINES = 40


def cache_dir() -> Path:
    return Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ms_custom_ops", "kernels"
    )


def _compiler() -> list[str]:
    return [*shlex.split(os.environ.get("CXX") or "c++"), *FLAGS]


def _run(path: Path, arguments: Sequence[str | Path], text: str = "") -> str:
    command = [*_compiler(), *arguments]
    try:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace")
    except FileNotFoundError as error:
        raise RuntimeError(
            f"a kernel needs a C++ compiler, and there is no '{command[0]}'. Install g++ 9 or later, or set CXX."
        ) from error
    if done.returncode != 0:
        lines = [f"{path.name} does not compile:", *done.stderr.splitlines()[:ERROR_LINES]]
        if re.search(
            "is not a member of|no member named|not been declared|not declared|undeclared", done.stderr
        ):
            lines.append(
                "If that name is Ascend C, the emulator lacks it: see docs/reference/emulated-calls.md."
            )
        raise RuntimeError("\n".join(lines))
    return done.stdout


def preprocess(path: Path, entry: str, defines: Mapping[str, Any], include_dirs: Sequence[Path]) -> str:
    """All the text that decides what the kernel's library will be."""
    tiling = source.host_tiling(entry, [path.parent, path.parent.parent / "op_host", *include_dirs])
    unit = f'#include "op_impl/emulator/host/entry.h"\n{tiling}\n#include "{path}"\nMCO_USER_ENTRY({entry})\n'
    folders = [HEADERS / "op_impl/emulator/include", HEADERS, *include_dirs]
    flags = [*source.macro_flags(defines), *(f"-I{folder}" for folder in folders), "-fno-working-directory"]
    return source.without_launches(_run(path, [*flags, "-E", "-xc++", "-"], unit))


def build(path: Path, preprocessed: str) -> Path:
    key = hashlib.sha256(shlex.join(_compiler()).encode() + preprocessed.encode() + MACHINE.read_bytes())
    library = cache_dir() / f"{path.stem}-{key.hexdigest()[:24]}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            unit, staged = Path(folder, "kernel.ii"), Path(folder, library.name)
            unit.write_text(preprocessed, "utf-8")
            _run(
                path, [unit, MACHINE, "-shared", "-ldl", "-Wl,-z,defs,--gc-sections,-Bsymbolic", "-o", staged]
            )
            staged.replace(library)  # whole or absent, for another process that builds the same
    return library


def with_crash_site(message: str, library: Path) -> str:
    """Put the kernel's file and line in place of the offsets that op_impl/emulator/host/crash.h describes."""

    def site(found: re.Match[str]) -> str:
        lines = subprocess.check_output(["addr2line", "-i", "-e", library, *found[1].split()], text=True)
        for file, line in re.findall(r"^(/.*):(\d+)", lines, re.MULTILINE):
            if not re.search("/op_impl/emulator/|/include/c\\+\\+/|^/usr/include/|<stdin>", file):
                return f"{Path(file).name}:{line}"
        return "an unknown line"

    return re.sub(r"crash at ([0-9a-f ]+):0", site, message)
