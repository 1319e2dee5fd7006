"""docs/reference/emulated-calls.md names what the headers have, no more and no less."""

import os
import re
import shlex
import subprocess

import pytest

from .compiling import EMULATOR, ROOT

EMULATED, LACKING = (ROOT / "docs/reference/emulated-calls.md").read_text().split("## Not emulated")
OUR_OWN = {"Current", "emulated", "RouteOf"}
KEYWORDS = {"__attribute__", "operator"}


def names_in(text, column):
    rows = [line.split("|") for line in text.splitlines() if line.startswith("|")]
    return {name for row in rows for name in re.findall(r"`(\w+)`", row[column])}


def compile_text(text, *flags):
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    command = [*compiler, "-std=c++17", f"-I{ROOT}", f"-I{EMULATOR}/include", *flags, "-xc++", "-"]
    return subprocess.run(
        command, input=f'#include "kernel_operator.h"\n{text}', capture_output=True, text=True
    )


def public_names(preprocessed):
    """The functions of namespace AscendC, its classes that have methods, and their public methods."""
    names, scopes, head = set(), [], ""
    for token in re.split(r"([{};]|\bprivate:|\bpublic:)", preprocessed):
        if token == "{":
            opened = re.search(r"\bnamespace (\w+)\s*$|\b(?:class|struct) (\w+)\s*(?::[^:][^()]*)?$", head)
            function = re.search(r"[\w>*&] (\w+)\((?!\.\.\.)", head)
            if function and scopes[:1] == ["AscendC"] and None not in scopes and function[1] != scopes[-1]:
                names |= {function[1], *scopes[1:]}
            scopes.append(opened and (opened[1] or opened[2]))
        elif token == "}":
            scopes.pop()
        elif token == "private:" and scopes[:1] == ["AscendC"]:
            hidden, scopes[-1] = scopes[-1], None
        elif token == "public:" and scopes[-1] is None and scopes[:1] == ["AscendC"]:
            scopes[-1] = hidden
        head = token
    return names


def test_the_page_lists_every_call_and_no_other():
    declared = public_names(compile_text("", "-E", "-P").stdout) - OUR_OWN - KEYWORDS
    assert declared | {"TQue"} == names_in(EMULATED, 1) | names_in(LACKING, 2)


def test_each_lacking_call_says_so():
    forms = ["{}(x, x, 8)", "{}<float, true>(x, {{1, 8}})", "int n = {}<float, half>()", "{}<0, PIPE_V>(1)"]
    names = sorted(names_in(LACKING, 2))
    calls = "".join(
        f"{{ AscendC::LocalTensor<float> x; {forms[i % 4].format('AscendC::' + name)}; }}"
        for i, name in enumerate(names)
    )
    errors = re.findall(
        "error: (.*)", compile_text(f"void run() {{ {calls} }}", "-fsyntax-only", "-w").stderr
    )
    assert sorted(re.search(r"AscendC::(\w+) is not emulated", error)[1] for error in errors) == names


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("AscendC::ScalarCast<float, half, AscendC::RoundMode::CAST_ODD>(1)", "ScalarCast is not emulated"),
        ("half x = 1; x = x * x", "deleted"),
    ],
)
def test_other_refusals(statement, message):
    assert message in compile_text(f"void run() {{ {statement}; }}", "-fsyntax-only").stderr
