"""An operator's whole project, as msopgen lays it out: op_host and op_kernel."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..timing.model import Soc
from ..timing.native import find_soc
from ..timing.report import Profile
from . import source
from .arguments import Workspace
from .call import Call
from .definition import Definition
from .host import Host, Plan, family_of
from .kernel import Kernel, PathLike, compile_kernel

SYSTEM_WORKSPACE = 16 << 20  # the start of a workspace, which CANN keeps for itself
SHAPE_WORDS = 9  # in which a kernel reports an output's rank and lengths


def _plain(name: str) -> str:
    """What `AddCustom` and `add_custom` have in common."""
    return name.replace("_", "").lower()


def load_project(
    folder: PathLike,
    operator: str | None = None,
    defines: Mapping[str, Any] | None = None,
    include_dirs: Sequence[PathLike] = (),
) -> "Project":
    """Compile a project's op_host. Its kernel is compiled when a call first needs it, for that call's dtypes."""
    root = Path(folder).resolve()
    for part in ("op_host", "op_kernel"):
        if not (root / part).is_dir():
            raise FileNotFoundError(f"{root} is no project: it has no folder {part}")
    if not isinstance(defines or {}, Mapping) or isinstance(include_dirs, str | os.PathLike):
        raise TypeError("defines takes a dict, such as {'TILE': 256}, and include_dirs a list of folders")
    folders = [Path(each).resolve() for each in include_dirs]
    host = Host(root, defines or {}, folders)
    names = list(host.definitions(find_soc()))
    if not names:
        raise ValueError(f"{root / 'op_host'} defines no operator: it needs an OpDef and OP_ADD")
    chosen = [name for name in names if operator is None or _plain(name) == _plain(operator)]
    if len(chosen) != 1:
        raise ValueError(f"name one of the project's operators, which are {', '.join(names)}")
    return Project(root, chosen[0], host, defines or {}, folders)


class _Launch(NamedTuple):
    kernel: Kernel
    cores: int
    arguments: list[Any]
    tiling_key: int


class Project:
    """What `load_project` returns."""

    def __init__(
        self,
        folder: Path,
        operator: str,
        host: Host,
        defines: Mapping[str, Any],
        include_dirs: Sequence[Path],
    ) -> None:
        self.folder, self.operator = folder, operator
        self._host, self._defines, self._include_dirs = host, defines, include_dirs
        self._definitions: dict[str, Definition] = {}  # by family of chips
        self._kernels: dict[str, Kernel] = {}

    def __repr__(self) -> str:
        definition = self._host.definitions(find_soc())[self.operator]
        inputs, outputs = (", ".join(x.name for x in xs) for xs in (definition.inputs, definition.outputs))
        attributes = "".join(f", {attribute.name}=" for attribute in definition.attributes)
        return f"<project {self.operator}({inputs}{attributes}) -> ({outputs})>"

    def run(self, /, *tensors: Any, soc: str | None = None, **named: Any) -> Any:
        """Infer the outputs, tile and launch. Returns the output, or a tuple if there are several."""
        chip = find_soc(soc)
        call, plan = self._plan(chip, tensors, named)
        results = call.results()
        if plan.blocks is not None:
            computed = [i for i, port in enumerate(call.definition.outputs) if port.computed_shape]
            kernel, cores, arguments, key = self._launch(chip, call, plan)
            kernel.launch(cores, *arguments, soc=chip.name, tiling_key=key)
            for index, (rank, *lengths) in zip(computed, arguments[-3] if computed else (), strict=True):
                shape = [int(length) for length in lengths[: int(rank) & 0x7F]]
                results[index] = results[index].ravel()[: math.prod(shape)].reshape(shape)
        return results[0] if len(results) == 1 else tuple(results) or None

    def profile(self, /, *tensors: Any, soc: str | None = None, **named: Any) -> Profile:
        """Model the time of that call. A `Placeholder` may stand for an array."""
        chip = find_soc(soc)
        call, plan = self._plan(chip, tensors, named)
        if plan.blocks is None:
            raise ValueError(f"every output of {self.operator} is empty, so nothing is launched")
        kernel, cores, arguments, key = self._launch(chip, call, plan)
        return kernel.profile(cores, *arguments, soc=chip.name, tiling_key=key)

    def _plan(self, chip: Soc, tensors: Sequence[Any], named: Mapping[str, Any]) -> tuple[Call, Plan]:
        family = family_of(chip)
        if family not in self._definitions:
            self._definitions[family] = self._host.definitions(chip)[self.operator]
        definition = self._definitions[family]
        if family not in definition.families:
            raise ValueError(
                f'{self.operator} is not defined for an {chip.name}: it needs AddConfig("{family}")'
            )
        call = Call(definition, tensors, named)
        plan = self._host.plan(self.operator, chip, list(call.words()))
        call.make_outputs(plan.outputs)
        return call, plan

    def _launch(self, chip: Soc, call: Call, plan: Plan) -> _Launch:
        file = self._file_of(call.definition)
        text = file.read_text(errors="replace")
        # A kernel that uses the cube is launched by cube cores, and each has two vector cores.
        per_block = 2 if "KERNEL_TYPE_MIX_AIC_1_2" in text or "REGIST_MATMUL_OBJ" in text else 1
        if not plan.blocks or plan.blocks * per_block > chip.vector_cores:
            raise ValueError(
                f"{self.operator}: its tiling function asks for {plan.blocks} blocks, but SetBlockDim "
                f"takes 1 to {chip.vector_cores // per_block} on an {chip.name}"
            )
        entry = call.definition.entry or file.stem
        if plan.template:
            entry += source.template_arguments(text, entry, plan.template)
        defines = {**call.macros(), "TILING_KEY_VAR": f"{plan.key}ULL", **self._defines}
        if (build := repr((entry, defines))) not in self._kernels:
            structs = call.definition.tiling_structs(plan.key)
            self._kernels[build] = compile_kernel(file, entry, defines, self._include_dirs, structs)

        arguments = call.tensor_arguments()
        if computed := sum(port.computed_shape for port in call.definition.outputs):
            arguments.append(np.zeros((computed, SHAPE_WORDS), np.uint64))
        arguments += [Workspace(max(plan.workspace - SYSTEM_WORKSPACE, 0)), bytes(plan.tiling)]
        return _Launch(self._kernels[build], plan.blocks * per_block, arguments, plan.key)

    def _file_of(self, definition: Definition) -> Path:
        folder = self.folder / "op_kernel"
        for file in sorted(folder.glob("*.cpp")):
            if _plain(file.stem) == _plain(definition.file or self.operator):
                return file
        raise FileNotFoundError(
            f"{folder} has no .cpp file that is named after {definition.file or self.operator}"
        )
