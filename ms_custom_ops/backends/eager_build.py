"""Compiles the eager module for the installed MindSpore, and keeps it for later runs.

`python -m ms_custom_ops.backends.eager_build` does that ahead of the first eager call.
"""

import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from . import ascend_package

NAME = "mco_eager"
SOURCES = Path(__file__).parent.parent / "runtime/eager"


def location() -> Path:
    """Each version of the sources, of MindSpore and of Python has its own file. It may not exist."""
    import mindspore

    digest = hashlib.sha256()
    commit = Path(mindspore.__file__).parent.glob(
        ".commit_id"
    )  # builds of one version differ in their classes
    for file in [*sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cpp")]), *commit]:
        digest.update(file.read_bytes())
    name = f"{mindspore.__version__}-{digest.hexdigest()[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"
    return ascend_package.home() / "eager" / name


def build() -> Path:
    """The module's file, or a RuntimeError or OSError. Of processes that start together, one compiles."""
    target = location()
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    log = target.with_suffix(".log")
    earlier = _last_change(log)
    with open(target.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists() and _last_change(log) == earlier:  # else it has just failed for another
            _compile(target, log)
    if not target.exists():
        first = next((line for line in log.read_text().splitlines() if "error" in line), "no message")
        raise RuntimeError(f"the compiler failed ({first}); {log} has its output")
    return target


def _last_change(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None


def _compile(target: Path, log: Path) -> None:
    from mindspore import ops

    source = str(SOURCES / "module.cpp")
    builder = ops.CustomOpBuilder(NAME, source, backend="CPU")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    folders = [sysconfig.get_path("include"), *builder.get_include_paths()]
    flags = [*builder.get_cflags(), "-fvisibility=hidden", *(f"-isystem{folder}" for folder in folders)]
    libraries = [flag for flag in builder.get_ldflags() if flag.startswith(("-L", "-l"))]
    print(
        f"ms_custom_ops: compiling its module for eager calls, once, into {target.parent} (under a minute)",
        file=sys.stderr,
        flush=True,
    )
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        unit, staged = f"{scratch}/module.o", f"{scratch}/module.so"
        for words in ([*flags, "-c", source, "-o", unit], ["-shared", "-s", unit, *libraries, "-o", staged]):
            done = subprocess.run([*compiler, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            if done.returncode:
                log.write_bytes(done.stdout)
                return
        os.replace(staged, target)


if __name__ == "__main__":
    build()
