"""Show versions, backends, instruction set, threads, and what each operator runs on each backend."""

import argparse
import json
import platform
import re
from pathlib import Path
from typing import Any

import numpy as np

from . import __version__
from .backends import BACKENDS
from .tables import markdown_table


def device_name() -> str:
    import mindspore as ms

    if (target := ms.get_context("device_target")) != "CPU":
        return target
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"CPU ({models[0] if models else platform.machine()})"


def describe() -> dict[str, Any]:
    import mindspore as ms  # not at the top, where `--help` would wait for it

    from ._mindspore.names import untested_release
    from .backends import cpu, library

    settings, untested = cpu.configure(), untested_release()
    return {
        "ms_custom_ops": __version__,
        "mindspore": ms.__version__,
        **({"warning": untested} if untested else {}),
        "numpy": np.__version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "device": device_name(),
        "libraries": str(library.NATIVE_DIR),
        "isa": settings.isa,
        "available_isas": settings.available_isas,
        "threads": settings.threads,
        "default_backend": _attempt(None),
        "backends": {name: _attempt(name, "available") for name in BACKENDS if name != "auto"},
    }


def _attempt(backend: str | None, success: str | None = None) -> str:
    from .backends import choice

    try:
        resolved = choice.resolve(backend)
    except (RuntimeError, ValueError) as error:
        return f"not available: {error}"
    return success or resolved


def as_text(facts: dict[str, Any], indent: str = "") -> str:
    lines = []
    for key, value in facts.items():
        if isinstance(value, dict):
            lines += [key, as_text(value, "  ")]
        else:
            lines.append(f"{indent + key:17}{', '.join(value) if isinstance(value, list) else value}")
    return "\n".join(lines)


def as_table(operators: dict[str, dict[str, str]]) -> str:
    """In Markdown, as docs/backends.md holds it."""
    header = ["operator", *next(iter(operators.values()))]
    return markdown_table(header, [[name, *runs.values()] for name, runs in operators.items()])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from .runtime.definitions import backend_table

    facts, operators = describe(), backend_table()
    if args.json:
        print(json.dumps({**facts, "operators": operators}, indent=1))
    else:
        print(as_text(facts), as_table(operators), sep="\n\n")
    return 0
