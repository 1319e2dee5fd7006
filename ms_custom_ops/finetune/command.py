"""What the command lines of fine-tuning and of the samples share. This imports no MindSpore."""

import argparse
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

# pyarrow 26 refuses NumPy 1, which MindSpore needs.
REQUIREMENTS = {
    "transformers": "'transformers>=5' jinja2",
    "jinja2": "jinja2",
    "pyarrow": "'pyarrow>=20,<26'",
}
DTYPES = ("float32", "bfloat16", "float16")
DEFAULT_LENGTH = 1024


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("needs to be at least 1")
    return int(text)


def within(least: float, limit: float, kind: type = float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) < limit:
            raise argparse.ArgumentTypeError(f"needs to be at least {least} and below {limit}")
        return kind(text)

    return number


def names(text: str) -> list[str]:
    return sorted({name.strip() for name in text.split(",")})


def folder(text: str) -> Path:
    return Path(text).expanduser()


def add_data_arguments(add: Callable[..., argparse.Action]) -> argparse.Action:
    """Gives the action of DATA."""
    data = add(
        "data",
        type=Path,
        nargs="+",
        metavar="DATA",
        help="JSON Lines, JSON or Parquet files, or a folder of them",
    )
    add(
        "--all-files", action="store_true", help="read them though their names suggest other splits or copies"
    )
    add("--encoding", default="utf-8", help="of the files, if they have no byte-order mark")
    add("--ignore-keys", type=names, default=[], metavar="KEY,...", help="drop these keys of the data")
    add("--length", type=positive, help=f"tokens in a packed row (default: {DEFAULT_LENGTH})")
    add("--batch", type=positive, default=1, help="rows in a device's pass (default: 1)")
    return data


def require(module: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise RuntimeError(
            f"this needs {module} ({error}). Run: pip install {REQUIREMENTS[module]}"
        ) from None


def require_transformers(own_process: bool) -> None:
    """transformers imports PyTorch if it finds it, which costs seconds and 0.2 GB, and its tokenizers do not need.

    It remembers what it found. So PyTorch is hidden only in a process that ends with the command.
    """
    hide = own_process and "torch" not in sys.modules
    if hide:
        os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # that PyTorch is missing
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        require("transformers")
        require("jinja2")
        importlib.import_module("transformers.models.auto.tokenization_auto")
    finally:
        if hide:
            del sys.modules["torch"]


def run(main: Callable[[], object]) -> None:
    """For a sample: bad input and Ctrl-C end it without a traceback."""
    try:
        main()
    except (ValueError, RuntimeError, OSError, FloatingPointError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
