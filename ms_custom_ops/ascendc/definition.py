"""An operator's definition, as its OpDef gives it, and the check of a call against it."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_KINDS: dict[str, Any] = {"int": numbers.Integral, "float": numbers.Real, "bool": bool | np.bool_, "str": str}


@dataclass(frozen=True)
class Port:
    """An input or an output. The fields are those of op_impl/emulator/cann/op_build.h."""

    name: str
    kind: str  # required, optional or dynamic (a list)
    dtypes: list[str]
    any_dtype: bool  # `dtypes` goes with every column of the others, in place of one each
    formats: int
    dtype_of: str  # the input that it follows, if any
    shape_of: str
    initial: str  # the bits that an output starts with, if any
    valued: bool  # inference or tiling reads its values
    computed_shape: bool  # the kernel reports it
    contiguous: bool


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str
    kind: str
    default: str

    def word(self, value: Any) -> str:
        """For op_build. None takes the default."""
        if value is None and self.kind != "optional":
            raise TypeError(f"the attribute {self.name} ({self.type}) is required")
        if value is None:
            return self.default
        element = self.type.removeprefix("list_")
        is_list = isinstance(value, list | tuple | np.ndarray)
        items = value if is_list else [value]
        if is_list != (element != self.type) or not all(isinstance(item, _KINDS[element]) for item in items):
            raise TypeError(f"the attribute {self.name} is {self.type}, and cannot be {value!r}")
        if element == "str":
            return value
        return " ".join(repr(float(item) if element == "float" else int(item)) for item in items)


class Definition:
    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.name: str = fields["name"]
        self.inputs = [Port(**port) for port in fields["inputs"]]
        self.outputs = [Port(**port) for port in fields["outputs"]]
        self.attributes = [Attribute(**attribute) for attribute in fields["attrs"]]
        self.families: list[str] = fields["socs"]
        self.file: str = fields["file"]
        self.entry: str = fields["entry"]
        self.infers_shapes = bool(fields["infers_shapes"])
        self.infers_dtypes = bool(fields["infers_dtypes"])
        self._structs: dict[str, str] = fields["structs"]
        self._registered: dict[str, str] = fields["registered"]

    def combinations(self) -> list[tuple[str, ...]]:
        """The dtypes of each build: of the inputs, and then of the outputs."""
        ports = self.inputs + self.outputs
        columned = [port for port in ports if not port.any_dtype and not port.dtype_of]
        lengths = {len(port.dtypes) for port in columned} | {
            port.formats for port in columned if port.formats
        }
        if len(lengths) > 1 or 0 in lengths:
            counts = ", ".join(f"{port.name} has {len(port.dtypes)} and {port.formats}" for port in columned)
            raise ValueError(f"{self.name}'s lists of dtypes and of formats need one length, but {counts}")
        names = [port.name for port in ports]
        sources = [names.index(port.dtype_of) if port.dtype_of else i for i, port in enumerate(ports)]
        found = []
        for column in range(max(lengths, default=1)):
            choices = [
                port.dtypes if port.any_dtype else port.dtypes[column : column + 1] or [""] for port in ports
            ]
            found += [tuple(row[source] for source in sources) for row in itertools.product(*choices)]
        return list(dict.fromkeys(found))

    def builds_for(self, dtypes: Sequence[str | None]) -> list[tuple[str, ...]]:
        """The combinations that fit. None fits any dtype."""
        builds = self.combinations()
        fitting = [
            build for build in builds if all(a in (None, b) for a, b in zip(dtypes, build, strict=True))
        ]
        if not fitting:
            given = [i for i, dtype in enumerate(dtypes) if dtype]
            names = ", ".join((self.inputs + self.outputs)[i].name for i in given)
            asked, *known = (", ".join(str(row[i]) for i in given) for row in [dtypes, *builds])
            raise TypeError(
                f"{self.name} takes ({names}) as ({') or ('.join(dict.fromkeys(known))}), not ({asked})"
            )
        return fitting

    def tiling_structs(self, key: int) -> str:
        """The C++ that CANN's build would generate for the kernel with this tiling key."""
        needed = {
            struct
            for name, struct in self._registered.items()
            if name.rstrip("0123456789") in (self.name, self.name + "_") or name == self.name
        }
        for name, text in reversed(self._structs.items()):
            if name in needed:
                needed |= set(text.split())
        lines = ['#include "kernel_tiling/kernel_tiling.h"']
        lines += [text for name, text in self._structs.items() if name in needed]
        if chosen := self._registered.get(f"{self.name}_{key}") or self._registered.get(self.name):
            lines.append(f"using McoRegisteredTiling = {chosen};")
        return "\n".join(lines)
