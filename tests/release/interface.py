"""`store` lists the signatures and command lines that a release's docs show. `open` tries that list on a later tree."""

import argparse
import importlib
import inspect
import json
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import ms_custom_ops

ROOT = Path(ms_custom_ops.__file__).parent.parent
MODULES = ("ms_custom_ops", "ms_custom_ops.llama", "ms_custom_ops.ascendc")
# "2" serves every other argument as a number, a shape, a name or a path.
VALUES = {"soc": "Ascend910B3", "operator": "swiglu", "hold_out": "0.1", "warmup": "0.1"}


def words_in_docs():
    """Those set as code."""
    text = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    return {*re.findall(r"\w+", code), *re.findall(r"--[\w-]+|\w+\.py", code)}


def public_names():
    present = [name for name in MODULES if ROOT.joinpath(*name.split(".")).is_dir()]
    for module in map(importlib.import_module, present):
        for name in module.__all__:
            value = getattr(module, name)
            if not inspect.isclass(value):
                yield f"{module.__name__}.{name}", value
                continue
            for member in dir(value):
                method = getattr(value, member, None)
                code = getattr(method, "fget", method)
                if inspect.isroutine(code) and (getattr(code, "__module__", "") or "").startswith(MODULES[0]):
                    yield f"{module.__name__}.{name}.{member}", code


def parameters(function):
    return [[p.name, p.kind.name, repr(p.default)] for p in inspect.signature(function).parameters.values()]


class Parsed(BaseException):
    pass


def parser_of(program, argv, parse):
    """Runs a program until it has read its command line."""
    original = argparse.ArgumentParser.parse_args

    def stop(parser, *args):
        if parse:
            original(parser, *args)
        raise Parsed(parser)

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", stop),
        mock.patch.object(sys, "argv", [program, *argv]),
        mock.patch.object(sys, "path", [str((ROOT / program).parent), *sys.path]),
    ):
        try:
            (runpy.run_path if program.endswith(".py") else runpy.run_module)(
                str(ROOT / program) if program.endswith(".py") else program, run_name="__main__"
            )
        except Parsed as parsed:
            return parsed.args[0]
    raise AssertionError(f"{program} read no command line")


def command_lines(parser):
    """One for each flag and each of its choices."""
    uses, required = [], []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            return [[name, *line] for name, sub in action.choices.items() for line in command_lines(sub)]
        for flag in [[flag] for flag in action.option_strings] or [[]]:
            values = action.choices or [VALUES.get(action.dest, "2")]
            uses.append([flag] if action.nargs == 0 else [[*flag, str(value)] for value in values])
        required += uses[-1:] if action.required else []
    return [
        [word for other in required if other is not use for word in other[0]] + words
        for use in uses
        for words in use
        if words not in (["-h"], ["--help"])
    ]


def accepts(program, argv):
    try:
        parser_of(program, argv, parse=True)
    except SystemExit as stop:
        return not stop.code
    return True


def documented(signatures):
    words = words_in_docs() | {"__init__", "construct"}
    samples = [x for x in ROOT.glob("samples/**/*.py") if x.name in words and "parse_args" in x.read_text()]
    programs = ["ms_custom_ops", *(str(path.relative_to(ROOT)) for path in samples)]
    return {
        "signatures": {name: each for name, each in signatures.items() if words >= set(name.split(".")[-2:])},
        "lines": [
            [program, argv]
            for program in programs
            for argv in command_lines(parser_of(program, [], False))
            if words >= {word for word in argv if word.startswith("--")}
        ],
    }


if __name__ == "__main__":
    signatures = {name: parameters(function) for name, function in public_names()}
    if sys.argv[1] == "store":
        found = documented(signatures)
    else:
        lines = json.loads(Path("store.json").read_text())["lines"]
        found = {"signatures": signatures, "lines": [line for line in lines if accepts(*line)]}
    Path(f"{sys.argv[1]}.json").write_text(json.dumps(found))
