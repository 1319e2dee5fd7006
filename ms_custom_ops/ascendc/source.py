"""What CANN's build adds to a kernel's file, and what we read from its text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

# NumPy's name for a dtype, Ascend C's, and its value in ORIG_DTYPE_*.
DTYPES = {
    "float32": ("float", "DT_FLOAT"),
    "float16": ("half", "DT_FLOAT16"),
    "bfloat16": ("bfloat16_t", "DT_BF16"),
    "float64": ("double", "DT_DOUBLE"),
    "complex64": ("complex64", "DT_COMPLEX64"),
    "bool": ("bool", "DT_BOOL"),
    **{
        f"{sign}int{bits}": (f"{sign}int{bits}_t", f"DT_{sign.upper()}INT{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
}

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_LINE_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.MULTILINE)
_TILING_MACROS = """
#include "kernel_tiling/kernel_tiling.h"
#define BEGIN_TILING_DATA_DEF(Name) struct Name {
#define TILING_DATA_FIELD_DEF(Type, name) Type name;
#define TILING_DATA_FIELD_DEF_ARR(Type, length, name) Type name[length];
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) alignas(8) Type name;
#define END_TILING_DATA_DEF };
"""


def declared_dtypes(defines: Mapping[str, Any]) -> dict[str, str]:
    """The NumPy dtype that each DTYPE_* macro stands for, by the rest of its name."""
    names = {spelling: name for name, (c_name, _) in DTYPES.items() for spelling in (name, c_name)}
    found = {}
    for macro, value in defines.items():
        if macro.startswith("DTYPE_"):
            spelling = value if isinstance(value, str) else np.dtype(value).name
            if spelling not in names:
                raise ValueError(f"{macro} is {spelling}, but needs to be one of {', '.join(names)}")
            found[macro.removeprefix("DTYPE_")] = names[spelling]
    return found


def macro_flags(defines: Mapping[str, Any]) -> list[str]:
    macros = {name: int(value) if isinstance(value, bool) else value for name, value in defines.items()}
    for name, dtype in declared_dtypes(defines).items():
        macros[f"DTYPE_{name}"], macros[f"ORIG_DTYPE_{name}"] = DTYPES[dtype]
    return [f"-D{name}" if value is None else f"-D{name}={value}" for name, value in macros.items()]


def host_tiling(entry: str, folders: Iterable[Path]) -> str:
    """The structs of the header that registers tiling data for this entry's operator, if there is one."""
    for header in (header for folder in folders for header in sorted(folder.glob("*.h"))):
        text = _COMMENT.sub("", header.read_text(errors="replace"))
        for operator, struct in re.findall(r"REGISTER_TILING_DATA_CLASS\s*\(\s*(\w+)\s*,\s*(\w+)", text):
            if operator.lower() == entry.replace("_", "").lower():
                return f"{_TILING_MACROS}{_structs_of(text)}\nusing McoRegisteredTiling = {struct};"
    return ""


def _structs_of(header: str) -> str:
    """With numbers for the arrays' lengths. The rest of such a header is for the host, and needs CANN."""
    structs = "\n".join(re.findall(r"BEGIN_TILING_DATA_DEF.*?END_TILING_DATA_DEF", header, re.DOTALL))
    lengths: dict[str, str] = dict(re.findall(r"(\w+)\s*=\s*(\d+)\w*\s*;", header))
    return re.sub(r"(?<=,)\s*(\w+)\s*(?=,)", lambda found: lengths.get(found[1]) or found[1], structs)


def line_at(preprocessed: str, position: int) -> tuple[str, int]:
    """The file and the line that a character came from."""
    *_, marker = _LINE_MARKER.finditer(preprocessed, 0, position)
    return marker[2], int(marker[1]) + preprocessed.count("\n", marker.end(), position)


def find_entry(preprocessed: str, entry: str) -> tuple[str, int, list[str]]:
    """The file, the line and the parameters' names of a function's definition."""
    parameters = r"((?:[^(){};]|\(\([^{};]*?\)\))*)"
    found = re.search(
        rf"\bvoid(?:\s|#.*\n)+{re.escape(entry)}\s*\({parameters}\)(?:\s|#.*\n)*\{{", preprocessed
    )
    if found is None:
        raise ValueError(f"the file defines no function {entry} that returns void")
    declarations = re.sub(r"<[^()]*?>|=[^,]*", " ", _LINE_MARKER.sub("", found[1])).split(",")
    names = [re.search(r"[\w*&][\s*&]+(\w+)\s*$", declaration) for declaration in declarations]
    return *line_at(preprocessed, found.start()), [name[1] if name else "" for name in names]


def template_arguments(text: str, entry: str, values: Sequence[int]) -> str:
    """What follows the name of a templated entry. For a `typename`, the value is a dtype's number."""
    found = re.search(rf"template\s*<([^<>]*)>[^;{{}}]*\b{entry}\s*\(", _COMMENT.sub("", text))
    parameters = found[1].split(",") if found else []
    if len(parameters) != len(values):
        raise ValueError(
            f"the tiling key holds {len(values)} template arguments, but {entry} has {len(parameters)}"
        )
    arguments = (
        f"::mco::emulator::TypeNumbered<{value}>"
        if parameter.split()[0] in ("typename", "class")
        else str(value)
        for parameter, value in zip(parameters, values, strict=True)
    )
    return f"<{', '.join(arguments)}>"
