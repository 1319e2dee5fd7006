"""`store` lists the signatures and command lines of the tree around the package. `open` tries that list on it."""

import argparse
import importlib
import inspect
import json
import runpy
import sys
from pathlib import Path
from unittest import mock

import ms_custom_ops

ROOT = Path(ms_custom_ops.__file__).parent.parent
MODULES = ("ms_custom_ops", "ms_custom_ops.llama")
VALUES = {"--soc": "Ascend910B3"}  # "2" serves every other flag as a number, a shape, a name or a path


def signatures():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            if not inspect.isclass(value):
                yield f"{module.__name__}.{name}", value
                continue
            for member in dir(value):
                method = getattr(value, member, None)
                ours = (getattr(method, "__module__", None) or "").startswith("ms_custom_ops")
                if ours and inspect.isroutine(method) and (member == "__init__" or member[0] != "_"):
                    yield f"{module.__name__}.{name}.{member}", method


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
            values = action.choices or [VALUES.get("".join(flag), "2")]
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


if __name__ == "__main__":
    found = {"signatures": {name: parameters(function) for name, function in signatures()}}
    if sys.argv[1] == "store":
        samples = [path for path in ROOT.glob("samples/**/*.py") if "parse_args" in path.read_text()]
        programs = ["ms_custom_ops", *(str(path.relative_to(ROOT)) for path in samples)]
        found["lines"] = [[p, argv] for p in programs for argv in command_lines(parser_of(p, [], False))]
    else:
        lines = json.loads(Path("store.json").read_text())["lines"]
        found["lines"] = [line for line in lines if accepts(*line)]
    Path(f"{sys.argv[1]}.json").write_text(json.dumps(found))
