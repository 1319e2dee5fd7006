"""Time our operators beside unfused MindSpore, PyTorch and the memory's limit."""

import argparse
import importlib.util
import json
import re
from pathlib import Path

import mindspore as ms
from tqdm import tqdm

from .. import info
from ..backends import choice, cpu
from . import report, torch_process
from .cases import all_cases
from .contenders import contenders
from .studies import STUDIES, Setup
from .targets import Rows, Studies
from .timing import compare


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
    torch = None
    if backend != "ascend":
        machine |= {"isa": settings.isa, "threads": settings.threads}
        if torch_process.is_installed() and not args.no_torch:
            torch = torch_process.TorchProcess(settings.threads)
            machine["torch"] = torch.version

    ms.set_context(mode=ms.GRAPH_MODE)
    rows: Rows = {}
    studies: Studies = {}
    try:
        for case in tqdm(cases, "rows", disable=None):
            rows[case] = compare(contenders(case, backend, torch), args.rounds)
        for name in tqdm(names, "studies", disable=None):
            studies[name] = STUDIES[name](Setup(backend, args.rounds, torch))
    finally:  # an interrupted run still shows what it has
        document = json.dumps(report.as_json(machine, rows, studies), indent=1)
        print(document if args.json else report.as_text(machine, rows, studies))
        if torch:
            torch.close()

    if args.output:
        (args.output / "bench.json").write_text(document)
        if rows and importlib.util.find_spec("matplotlib"):
            report.plot(machine, rows, args.output / "bench.png")
        elif rows:
            raise RuntimeError("wrote bench.json, but the plot needs matplotlib: pip install matplotlib")
    return 0
