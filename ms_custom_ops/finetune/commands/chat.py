"""Chat with a model. Each line of input is a message, and the answer appears as it is made. Ctrl-D ends."""

import argparse

from ...backends import BACKENDS
from .. import command
from ..command import positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An option left out takes the checkpoint's value."
    add = parser.add_argument
    add("--model", default="./fine-tuned", help="a hub name or a folder (default: ./fine-tuned)")
    add("--system", metavar="TEXT", help="default: the chat template's")
    add("--max-new-tokens", type=positive, help="in an answer; 256 if the checkpoint does not say")
    add("--temperature", type=float, help="this, --top-k or --top-p samples; 0 is greedy")
    add("--top-k", type=positive)
    add("--top-p", type=float)
    add("--repetition-penalty", type=float)
    add("--seed", type=int)
    add("--backend", choices=BACKENDS)


def run(args: argparse.Namespace) -> int:
    command.require_transformers(args.own_process)
    from ..chat import converse

    converse(args)
    return 0
