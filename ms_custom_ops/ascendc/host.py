"""A project's op_host, compiled against the stand-in for CANN and run as a program of its own."""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..timing.model import Soc
from . import compiler
from .definition import Definition

# Such a file is the operator's C interface, which neither inference nor tiling needs.
_ACLNN = re.compile(r'#\s*include\s*["<][^">]*\b(opdev/|aclnn)')
# The folders in which CANN's operator libraries keep the tiling for the emulated chips.
_OF_ATLAS_A2 = ("arch22", "arch32")


@dataclass(frozen=True)
class Plan:
    """What op_host makes of a call. If every output is empty there are only `outputs`, and no launch."""

    outputs: list[tuple[list[int], str]]  # the shape and the dtype of each tensor
    blocks: int | None = None
    workspace: int = 0
    schedule_mode: int = 0
    key: int = 0
    template: list[int] = field(default_factory=list)  # the arguments of a templated entry
    tiling: list[int] = field(default_factory=list)  # bytes


def family_of(soc: Soc) -> str:
    """The name that AddConfig takes."""
    return "ascend910b" if soc.name.startswith("Ascend910B") else "ascend910_93"


class Host:
    def __init__(self, project: Path, defines: Mapping[str, Any], include_dirs: Sequence[Path]) -> None:
        folder = project / "op_host"
        places = [folder, *(folder / name for name in _OF_ATLAS_A2)]
        files = [
            file for place in places for file in sorted(place.glob("*")) if file.suffix in (".cpp", ".cc")
        ]
        files = [file for file in files if not _ACLNN.search(file.read_text(errors="replace"))]
        self._program = compiler.build_host(
            project, files, defines, [folder, project / "op_kernel", *include_dirs]
        )

    def definitions(self, soc: Soc) -> dict[str, Definition]:
        return {fields["name"]: Definition(fields) for fields in self._ask("op_host", soc, [])}

    def plan(self, operator: str, soc: Soc, words: Sequence[str]) -> Plan:
        """op_impl/emulator/cann/op_build.h describes the words."""
        return Plan(**self._ask(operator, soc, [operator, *words]))

    def _ask(self, subject: str, soc: Soc, words: Sequence[str]) -> Any:
        chip = f"--chip={family_of(soc)} {soc.vector_cores} {soc.ub_bytes} {soc.l2_mebibytes}"
        done = subprocess.run([self._program, chip, *words], capture_output=True, text=True, errors="replace")
        if done.returncode == 0:
            print(done.stderr, end="", file=sys.stderr)
            return json.loads(done.stdout)
        if done.returncode < 0:
            cause = "divides by zero" if -done.returncode == signal.SIGFPE else "crashes"
            name = signal.Signals(-done.returncode).name
            raise RuntimeError(f"{subject}: its code in op_host {cause} ({name})\n{done.stderr}".rstrip())
        *printed, cause = done.stderr.splitlines() or ["its code in op_host exits"]
        if missing := re.search(r"undefined symbol: (\w+)", cause):
            name = subprocess.check_output(["c++filt", missing[1]], text=True).strip()
            cause = f"no .cpp file in op_host defines {name}. If a shared folder has it, copy that file there"
        raise ValueError("\n".join([f"{subject}: {cause}", *printed]))
