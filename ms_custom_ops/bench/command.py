"""Time our operators beside unfused MindSpore, PyTorch and the memory's limit."""

import argparse
import importlib.metadata
import importlib.util
import json
import re
import sys
import time
from pathlib import Path
from typing import Any

from .. import info, specs
from ..backends import BACKENDS, cpu
from . import report, studies
from .timing import FEWEST_ROUNDS, ROUNDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--backend", choices=BACKENDS)
    add("--only", metavar="REGEX", help="the rows and studies to run, out of all that --list names")
    add("--all", action="store_true", help="run every row and study, not only the main ones")
    add("--list", action="store_true", help="name the rows and studies, and measure nothing")
    add(
        "--rounds",
        type=int,
        help=f"turns of each contender (default: {ROUNDS}; of slow ones, {FEWEST_ROUNDS})",
    )
    add("--no-torch", action="store_true", help="leave PyTorch out")
    add("--json", action="store_true", help="print JSON instead of tables")
    add("--output", type=Path, metavar="FOLDER", help="write bench.json and bench.png there")


def _matching(pattern: str) -> list[specs.Row | str]:
    try:
        wanted = re.compile(pattern).search
    except re.error as error:
        raise ValueError(f"--only {pattern!r} is not a regular expression: {error}") from None
    everything: list[specs.Row | str] = [*specs.rows(), *studies.names()]
    if jobs := [job for job in everything if wanted(str(job))]:
        return jobs
    raise ValueError(f"--only {pattern!r} matches no row and no study; --list names them")


def _is_default(job: specs.Row | str) -> bool:
    return studies.load(job).DEFAULT if isinstance(job, str) else job.default


def _describe_machine(args: argparse.Namespace) -> dict[str, Any]:
    import mindspore as ms

    from ..backends import choice

    backend, settings = choice.resolve(args.backend), cpu.configure()
    machine = {"device": info.device_name(), "backend": backend, "mindspore": ms.__version__}
    if backend != "ascend":
        machine |= {"isa": settings.isa, "threads": settings.threads}
        if importlib.util.find_spec("torch") and not args.no_torch:
            machine["torch"] = importlib.metadata.version("torch")
    return machine


def run(args: argparse.Namespace) -> int:
    jobs, short = _matching(args.only or ""), args.only is None and not args.all
    if args.list:
        print(report.as_list({str(job): _is_default(job) for job in jobs}, args.json))
        return 0
    if args.rounds is not None and args.rounds < 1:
        raise ValueError(f"--rounds is {args.rounds}, but needs to be at least 1")
    return _measure(list(filter(_is_default, jobs)) if short else jobs, short, args)


def _measure(jobs: list[specs.Row | str], short: bool, args: argparse.Namespace) -> int:
    from .worker import Worker

    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)
    machine = _describe_machine(args)
    worker = Worker(machine["backend"], args.rounds, "torch" in machine, short)
    results: dict[Any, Any] = {}
    try:
        for number, job in enumerate(jobs, 1):
            start = time.perf_counter()
            try:
                results[job] = worker.measure(job)
                print(f"{number}/{len(jobs)} {job}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
            except RuntimeError as error:  # reported, and the others are still measured
                print(f"ms-custom-ops bench: {job}: {error}", file=sys.stderr)
    finally:  # an interrupted run still gives what it has
        rows = {job: result for job, result in results.items() if not isinstance(job, str)}
        figures = {job: result for job, result in results.items() if isinstance(job, str)}
        document = json.dumps(report.as_json(machine, rows, figures), indent=1)
        print(document if args.json else report.as_text(machine, rows, figures))
        if args.output and results:
            (args.output / "bench.json").write_text(document)
        worker.close()

    if args.output and rows:
        if not importlib.util.find_spec("matplotlib"):
            raise RuntimeError("wrote bench.json, but the plot needs matplotlib: pip install matplotlib")
        report.plot(machine, rows, args.output / "bench.png")
    return 0 if len(results) == len(jobs) else 1
