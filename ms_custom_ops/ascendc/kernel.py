"""A user's kernel, compiled for the emulator."""

import json
import numbers
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..timing.model import Model, Soc, bound_us
from ..timing.native import Call
from ..timing.report import Profile
from . import compiler, device_code, source
from .arguments import Arguments, Parameter, Role
from .native import Library

PathLike = str | os.PathLike[str]


def load(
    path: PathLike,
    entry: str,
    defines: Mapping[str, Any] | None = None,
    include_dirs: Sequence[PathLike] = (),
) -> "Kernel":
    """Compile the function `entry` of an Ascend C file, or take it from the cache if nothing has changed."""
    file, defines = Path(path).resolve(), defines or {}
    if not file.is_file():
        raise FileNotFoundError(f"there is no kernel file {file}")
    if not isinstance(defines, Mapping) or isinstance(include_dirs, str | os.PathLike):
        raise TypeError(
            "defines takes a dict, such as {'DTYPE_X': 'half'}, and include_dirs a list of folders"
        )
    folders = [Path(folder).resolve() for folder in include_dirs]
    tiling = source.host_tiling(entry, [file.parent, file.parent.parent / "op_host", *folders])
    return compile_kernel(file, entry, defines, folders, tiling)


def compile_kernel(
    file: Path, entry: str, defines: Mapping[str, Any], folders: Sequence[Path], tiling: str
) -> "Kernel":
    """`tiling` is C++ that comes before the file, as the structs that CANN's build generates do."""
    function = entry.partition("<")[0].rpartition("::")[2].strip()
    text = compiler.preprocess(file, entry, defines, folders, tiling)
    where, line, names = source.find_entry(text, function)
    library = Library(compiler.build(file, device_code.for_host_compiler(text, function)), entry, where, line)

    declared, parameters = source.declared_dtypes(defines), []
    for index, (is_pointer, dtype, size) in enumerate(library.parameters()):
        name = (names[index] if index < len(names) else "") or f"argument {index + 1}"
        if is_pointer and dtype in ("uint8", ""):  # GM_ADDR
            dtype = declared.get(name.upper().removesuffix("GM").removesuffix("_"), "")
        parameters.append(Parameter(name, is_pointer, dtype, size))
    return Kernel(entry, parameters, library)


class Kernel:
    """What `load` returns."""

    def __init__(self, entry: str, parameters: Sequence[Parameter], library: Library) -> None:
        self.entry, self._parameters, self._library = entry, parameters, library

    def __repr__(self) -> str:
        return f"<kernel {self.entry}({', '.join(parameter.name for parameter in self._parameters)})>"

    def launch(self, cores: int, *args: Any, soc: str | None = None, tiling_key: int = 0) -> None:
        """Run on `cores` vector cores. Arrays are written in place, and a broken rule is a RuntimeError."""
        arguments = Arguments(self._parameters, args, self._library.address_of)
        if arguments.placeholders:
            raise TypeError(f"{arguments.placeholders[0]} is a Placeholder, which only `profile` takes")
        self._run(cores, arguments, self._library.find_soc(soc), tiling_key, None)

    def profile(self, cores: int, *args: Any, soc: str | None = None, tiling_key: int = 0) -> Profile:
        """Model the time of that launch, which runs on copies of the arrays."""
        chip, arguments = (
            self._library.find_soc(soc),
            Arguments(self._parameters, args, self._library.address_of),
        )
        if not arguments.placeholders:
            arguments.tensors = [
                m if m.array is None or m.role == Role.INPUT else replace(m, array=m.array.copy())
                for m in arguments.tensors
            ]
        report = json.loads(self._run(cores, arguments, chip, tiling_key, Model().on(chip)))
        result = Profile(subject=self.entry)
        result.append(Call(self.entry, []), report, chip)
        if arguments.placeholders:
            # Such a run stores nothing, so what the kernel reads back from a real array is wrong too.
            result.blind = any(
                i < 0 or arguments.tensors[i].array is None or report["written_by_tensor"][i]
                for i in report["scalar_sources"]
            )
        # Bytes that are moved more than once count once.
        read, written = (
            sum(min(moved, m.bytes) for moved, m in zip(report[key], arguments.tensors, strict=False))
            for key in ("read_by_tensor", "written_by_tensor")
        )
        result.bound_us = bound_us(chip, read, written)
        return result

    def operator(
        self,
        arguments: Callable[..., Sequence[Any]],
        out_shape: Callable[..., Any] | None = None,
        out_dtype: Callable[..., Any] | None = None,
        bprop: Callable[..., Any] | None = None,
        *,
        soc: str | None = None,
        tiling_key: int | Callable[..., int] = 0,
    ) -> Any:
        """An `ops.Custom` for the CPU that launches this kernel on the emulator.

        `arguments` takes the inputs and then the outputs as NumPy arrays, and returns what `launch` takes:
        the cores, then the kernel's arguments. By default there is one output, like the first input.
        """
        from .operator import Operator  # imports MindSpore

        launch = partial(self.launch, soc=self._library.find_soc(soc).name)
        return Operator(self.entry, launch, arguments, out_shape, out_dtype, bprop, tiling_key)

    def _run(self, cores: int, arguments: Arguments, soc: Soc, tiling_key: int, model: Model | None) -> str:
        for name, value in (("cores", cores), ("tiling_key", tiling_key)):
            if not isinstance(value, numbers.Integral):
                raise TypeError(f"{name} takes an integer, not {type(value).__name__}")
        if not 1 <= cores <= soc.vector_cores:
            raise ValueError(f"cores is {cores}, but needs to be 1 to {soc.vector_cores} on an {soc.name}")
        if not 0 <= tiling_key < 2**64:
            raise ValueError(f"tiling_key is {tiling_key}, which uint64 cannot hold")
        sys.stdout.flush()  # so that the kernel's printf comes in its turn
        return self._library.launch(cores, arguments, soc, tiling_key, model)
