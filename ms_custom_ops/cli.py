"""The `ms-custom-ops` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence

from . import __version__, info
from .backends import ascend_build
from .bench import command as bench
from .finetune.commands import chat, evaluate, fine_tune, merge
from .timing import command as profile
from .verify import selftest

COMMANDS = {
    "fine-tune": fine_tune,
    "chat": chat,
    "evaluate": evaluate,
    "merge": merge,
    "info": info,
    "selftest": selftest,
    "build-ascend": ascend_build,
    "bench": bench,
    "profile": profile,
}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="ms-custom-ops", description="Fused LLaMA operators for MindSpore.")
    parser.add_argument("--version", action="version", version=__version__)
    subcommands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        summary = (module.__doc__ or "").split("\n")[0]
        module.add_arguments(subcommands.add_parser(name, help=summary, description=summary))
    parser.set_defaults(own_process=argv is None)  # the process is the command's, not a calling program's
    return parser.parse_args(argv)


def run(argv: Sequence[str]) -> int:
    """A command, started from Python. Bad input raises an exception."""
    args = parse(argv)
    return COMMANDS[args.command].run(args)


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(argv)
    try:
        return COMMANDS[args.command].run(args)
    except (ValueError, TypeError, RuntimeError, OSError, FloatingPointError) as error:
        print(f"ms-custom-ops {args.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
