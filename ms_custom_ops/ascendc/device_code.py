"""Where CANN's compiler and the host's differ on a kernel's text."""

import ctypes
import re
from collections.abc import Iterator
from pathlib import Path

from .source import line_at

_MARK = "mco_device_code"
MARKING = f"#undef __aicore__\n#define __aicore__ {_MARK}"

_LIBM = (
    "exp|exp2|expm1|log|log2|log10|log1p|pow|sin|cos|tan|asin|acos|atan|atan2|sinh|cosh|tanh|erf|erfc|fmod"
)
_LIBM_CALL = re.compile(rf"(?:[^\w\s.>:]|\breturn|\bstd::)\s*((?:{_LIBM})f?)\s*\(")
_DOUBLE = re.compile(r"(?<!constexpr )\bdouble\s+\w+\s*[=;,)]|(?<!sizeof)\(double\)|static_cast<double>")
_LAUNCH = re.compile(r'(?<![\w:])(?!operator)[\w:]+\s*(?:<[^;{}"()]*>\s*)?<<<[^;{}"]*?>>>\s*\([^;]*\)')
_TOKENS = re.compile(r'"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'|[{};]')


def linked_name(entry: str) -> str:
    """An entry may share its name with a function of the host's C library, such as `sqrt`."""
    return f"mco_entry_{entry}" if entry.isidentifier() and hasattr(ctypes.CDLL(None), entry) else entry


def _functions(text: str) -> Iterator[tuple[int, int]]:
    """Where each `__aicore__` function starts and ends."""
    for mark in re.finditer(_MARK, text):
        depth = 0
        for token in _TOKENS.finditer(text, mark.end()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if depth == 0 and token[0] in "};":
                yield mark.end(), token.end()
                break


def _refuse_what_the_chip_lacks(text: str) -> None:
    for start, end in _functions(text):
        call, cause = _LIBM_CALL.search(text, start, end), ""
        if found := _DOUBLE.search(text, start, end):
            cause = "an AI Core has no double; use float"
        elif (found := call) and not re.search(rf"{_MARK}[^;{{}}]*\b{found[1]}\s*\(", text):
            cause = (
                f"a kernel cannot call the C library's {found[1]}; use a vector call, or compute it in tiling"
            )
        if found and cause:
            file, line = line_at(text, found.end())
            raise RuntimeError(f"{Path(file).name} does not compile: {Path(file).name}:{line}: {cause}")


def for_host_compiler(preprocessed: str, entry: str) -> str:
    """Plain C++ on the same lines, from text that was preprocessed with MARKING."""
    _refuse_what_the_chip_lacks(preprocessed)
    text = re.sub(rf"({_MARK}[^;{{}}()]*\bvoid\s+){entry}\b", rf"\1{linked_name(entry)}", preprocessed)
    # A host program's `kernel<<<cores, ...>>>(...)` never runs, so it goes.
    text = _LAUNCH.sub(lambda found: "void()" + "\n" * found[0].count("\n"), text)
    return text.replace(_MARK, "")
