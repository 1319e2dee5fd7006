"""Puts the cause of a compile error, with the author's own line, before the compiler's messages."""

import re
from pathlib import Path

LINES = 30
CALLS = "docs/reference/emulated-calls.md"

_PLACE = re.compile(r"^(?:In file included from |\s+from )?(\S.*?):(\d+)(?::\d+)?[:,]", re.MULTILINE)
_NOT_THE_AUTHORS = re.compile(r"/op_impl/emulator/|/include/c\+\+/|^/usr/include/|<stdin>")

# What g++ or clang++ says, and what that means here.
_CAUSES = {
    r"static.assert.*? failed[^:]*: (.*)": r"\1",
    r"'?(\S+?)'?(?:: No such file or directory| file not found)": r"there is no header \1. If it is CANN's, it is "
    "not emulated; if it is yours, add its folder to include_dirs",
    r"(?:deleted function '.*mco::emulator::|deleted operator ')(?:operator)?([-+*/])": r"the scalar unit has no \1 "
    "for half or bfloat16_t; convert to float first",
    r"'(DTYPE_\w+)'": r"\1 is not defined; give it in defines",
    r"'McoRegisteredTiling'": "GET_TILING_DATA needs REGISTER_TILING_DEFAULT in the kernel, or "
    "REGISTER_TILING_DATA_CLASS in op_host",
    r"'(\w+)' (?:is not a member of|was not declared|has not been declared|does not name a|in namespace)": "",
    r"(?:no member named|undeclared identifier|unknown type name|no arguments to) '(\w+)'": "",
}
_UNKNOWN = rf"\1 is not declared. If it is CANN's, it is not emulated; see {CALLS}"
_NO_MATCH = r"no matching function for call to '(?:.*?>::)?(\w+)"


def is_the_authors(file: str) -> bool:
    return not _NOT_THE_AUTHORS.search(file)


def _cause(error: str, notes: str) -> str:
    for pattern, meaning in _CAUSES.items():
        if found := re.search(pattern, error):
            return found.expand(meaning or _UNKNOWN)
    if (found := re.search(_NO_MATCH, error)) and re.search(r"/op_impl/emulator/.*note: candidate", notes):
        return f"{found[1]} does not take these arguments. If CANN's does, that form is not emulated; see {CALLS}"
    return error


def explain(name: str, messages: str) -> str:
    first = re.search(r"^.*?\berror: (.*)", messages, re.MULTILINE)
    if first is None or first[0].startswith("collect2"):
        linking = re.search(r"(undefined reference to|multiple definition of) [^;\n]*", messages)
        return f"{name} does not compile: {linking[0] if linking else ''}\n{messages}"
    before, after = messages[: first.start()], messages[first.end() :]
    # g++ lists the calls that led into a template before the error, the innermost first, and clang++ after it.
    trail = [line for line in before.splitlines() if "required " in line]
    places = _PLACE.findall("\n".join([first[0], *trail, after, before]))
    place = next((f"{Path(file).name}:{line}: " for file, line in places if is_the_authors(file)), "")
    cause = _cause(first[1], after.partition("error: ")[0])
    details = [] if "static" in first[1] and cause != first[1] else [first[0], *after.splitlines()[1:LINES]]
    return "\n".join([f"{name} does not compile: {place}{cause}", *details])
