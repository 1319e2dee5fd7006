"""Time our operators beside unfused MindSpore, PyTorch and the memory's limit."""

import argparse
import importlib.metadata
import importlib.util
import json
import re
from pathlib import Path

import mindspore as ms
from tqdm import tqdm

from .. import info
from ..backends import choice, cpu
from . import report
from .cases import all_cases
from .studies import STUDIES
from .targets import Rows, Studies
from .worker import Worker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=choice.BACKENDS)
    parser.add_argument(
        "--only",
        default="",
        metavar="REGEX",
        help=f"rows, named like 'rope 7B 2048 float16 fwd+bwd', and studies ({', '.join(STUDIES)}) to run",
    )
    parser.add_argument("--rounds", type=int, default=7, help="turns of each contender (default: 7)")
    parser.add_argument("--no-torch", action="store_true", help="leave PyTorch out")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--output", type=Path, metavar="FOLDER", help="write bench.json and bench.png there")


def run(args: argparse.Namespace) -> int:
    try:
        wanted = re.compile(args.only).search
    except re.error as error:
        raise ValueError(f"--only {args.only!r} is not a regular expression: {error}") from None
    cases, names = [case for case in all_cases() if wanted(str(case))], list(filter(wanted, STUDIES))
    if not cases and not names:
        raise ValueError(f"--only {args.only!r} matches no row and no study")
    if args.rounds < 1:
        raise ValueError(f"--rounds is {args.rounds}, but needs to be at least 1")
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)

    backend, settings = choice.resolve(args.backend), cpu.configure()
    machine = {"device": info.device_name(), "backend": backend, "mindspore": ms.__version__}
    if backend != "ascend":
        machine |= {"isa": settings.isa, "threads": settings.threads}
        if importlib.util.find_spec("torch") and not args.no_torch:
            machine["torch"] = importlib.metadata.version("torch")

    worker = Worker(backend, args.rounds, "torch" in machine)
    rows: Rows = {}
    studies: Studies = {}
    try:
        for case in tqdm(cases, "rows", disable=None):
            rows[case] = worker.measure(case)
        for name in tqdm(names, "studies", disable=None):
            studies[name] = worker.measure(name)
    finally:  # an interrupted run still gives what it has
        document = json.dumps(report.as_json(machine, rows, studies), indent=1)
        print(document if args.json else report.as_text(machine, rows, studies))
        if args.output and (rows or studies):
            (args.output / "bench.json").write_text(document)
        worker.close()

    if args.output and rows:
        if not importlib.util.find_spec("matplotlib"):
            raise RuntimeError("wrote bench.json, but the plot needs matplotlib: pip install matplotlib")
        report.plot(machine, rows, args.output / "bench.png")
    return 0
