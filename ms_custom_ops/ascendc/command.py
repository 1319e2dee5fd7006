"""The part of `ms-custom-ops profile` that takes a user's file or project."""

import argparse
import ast
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..timing.report import Profile
from .arguments import Placeholder
from .kernel import load
from .project import load_project

OPTIONS = ("entry", "args", "define", "include", "tiling_key", "attr")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "your own project, or kernel's file (which also needs --cores)"
    ).add_argument
    add(
        "--entry",
        metavar="NAME",
        help="default: the project's one operator, or the file's name without its suffix",
    )
    add(
        "--args",
        nargs="+",
        metavar="ARG",
        help="one for each parameter: float16:8,2048 (an array without data), FILE.npy, a number, none, "
        "struct:uint32=8,float32=0.5, or FILE.bin (a struct's bytes); + joins the tensors of a list",
    )
    add("--attr", action="append", metavar="NAME=VALUE", help="an attribute of a project's operator")
    add("-D", "--define", action="append", metavar="NAME[=VALUE]", help="define a macro")
    add("-I", "--include", action="append", metavar="DIR", help="search this folder for headers")
    add("--tiling-key", type=int, metavar="N", help="default: 0")


def _struct(text: str) -> bytes:
    dtypes, values = zip(*(field.split("=") for field in text.split(",")), strict=True)
    fields = [
        np.array(ast.literal_eval(value)).astype(dtype) for dtype, value in zip(dtypes, values, strict=True)
    ]
    for field, value in zip(fields, values, strict=True):
        if field.dtype.kind != "f" and field != ast.literal_eval(value):
            raise ValueError(f"{field.dtype} cannot hold {value}")
    record = np.zeros((), np.dtype([("", field.dtype) for field in fields], align=True))
    record[()] = tuple(fields)
    return record.tobytes()


def _argument(text: str) -> Any:
    kind, colon, rest = text.partition(":")
    if re.search(r"\+(\w+:|.*\.npy|$)", text):
        return [_argument(item) for item in text.split("+") if item]
    try:
        if text.endswith(".npy"):
            return np.load(text)
        if text.endswith(".bin"):
            return Path(text).read_bytes()
        if not colon:
            return None if text == "none" else ast.literal_eval(text)
        return _struct(rest) if kind == "struct" else Placeholder(tuple(map(int, rest.split(","))), kind)
    except (ValueError, TypeError, SyntaxError) as error:
        raise ValueError(f"cannot read '{text}' in --args (--help shows the forms): {error}") from error


def _attribute(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def profile(path: Path, args: argparse.Namespace) -> Profile:
    values = [_argument(text) for text in args.args or ()]
    macros = [text.partition("=") for text in args.define or ()]
    defines = {name: value if equals else None for name, equals, value in macros}
    if path.is_dir():
        if args.cores or args.tiling_key is not None:
            raise ValueError(
                "--cores and --tiling-key do not apply to a project: its tiling function picks them"
            )
        project = load_project(path, args.entry, defines, args.include or ())
        return project.profile(*values, soc=args.soc, **dict(map(_attribute, args.attr or ())))
    if args.attr:
        raise ValueError("--attr does not apply to a kernel's file, only to a project's folder")
    if not args.cores:
        raise ValueError("a kernel's file needs --cores, the number of vector cores to launch")
    kernel = load(path, args.entry or path.stem, defines, args.include or ())
    return kernel.profile(args.cores, *values, soc=args.soc, tiling_key=args.tiling_key or 0)
