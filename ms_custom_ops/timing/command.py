"""Model an Ascend C kernel's time and pipes, without an NPU."""

import argparse
import json
from pathlib import Path
from typing import Any

from ms_custom_ops.ascendc import command as own_file
from ms_custom_ops.timing import profiler
from ms_custom_ops.timing.model import Soc
from ms_custom_ops.timing.native import Tuning, find_soc
from ms_custom_ops.timing.report import NOTICE, Profile, describe_plan
from ms_custom_ops.timing.timeline import TRACED_CORES
from ms_custom_ops.timing.workloads import OPERATORS, OPTIONS, Workload, flag

SWEEP_ROWS = 10


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or not 0 < int(text) < 2**40:
        raise argparse.ArgumentTypeError(f"'{text}' is not a length or count of 1 or more")
    return int(text)


def _shape(text: str) -> tuple[int, ...]:
    return tuple(_positive(length) for length in text.split(","))


def _operator(text: str) -> str:
    if text not in OPERATORS and not Path(text).exists():
        raise argparse.ArgumentTypeError(
            f"'{text}' is neither a file, a folder nor one of {', '.join(OPERATORS)}"
        )
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "operator",
        type=_operator,
        metavar="OP",
        help=f"{', '.join(OPERATORS)}, or your own project's folder or kernel's file",
    )
    add("--shape", type=_shape, help="of the first input, such as 1,2048,11008")
    add("--dtype", choices=["float16", "bfloat16", "float32"], help="default: float16")
    add("--soc", help="default: MS_CUSTOM_OPS_SOC, or Ascend910B1")

    add = parser.add_argument_group(
        "plan (the default is the one that the library would choose)"
    ).add_argument
    add("--buffers", type=int, choices=[1, 2], default=0, help="in each queue")
    add("--tile", type=_positive, default=0, metavar="N", help="most elements of one tensor in a tile")
    add("--cores", type=_positive, default=0, metavar="N", help="most vector cores")
    add("--sweep", action="store_true", help="try many values of those that are not given")

    add = parser.add_argument_group("options of some operators").add_argument
    for name, option in OPTIONS.items():
        takers = ", ".join(operator for operator, each in OPERATORS.items() if option in each.options)
        kind: dict[str, Any] = {"action": "store_true"}
        if option.default is not False:
            kind = {"choices": option.choices} if option.choices else {"type": _positive, "metavar": "N"}
        add(flag(name), default=option.default, help=f"{option.help} ({takers})", **kind)

    own_file.add_arguments(parser)

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON")
    add("--plot", type=Path, metavar="FILE", help="draw the first core's timeline (.png, .svg, .pdf)")
    add(
        "--trace",
        type=Path,
        metavar="FILE",
        help=f"write the first {TRACED_CORES} cores' timelines for Perfetto",
    )


def run(args: argparse.Namespace) -> int:
    result, request, swept = _of_operator(args) if args.operator in OPERATORS else _of_file(args)
    if args.plot:
        result.plot(args.plot)
    if args.trace:
        result.trace(args.trace)
    if args.json:
        report = {"modelled": True, "notice": NOTICE, **request, "soc": result.soc, **result.figures()}
        print(
            json.dumps(
                report | ({"sweep": [other.figures() for other in swept]} if args.sweep else {}), indent=2
            )
        )
    else:
        print(result, *_describe_sweep(result, swept), sep="\n")
    return 0


def _refuse(args: argparse.Namespace, defaults: dict[str, Any]) -> None:
    for name, default in defaults.items():
        if (getattr(args, name) or None) != (default or None):
            raise ValueError(f"{flag(name)} does not apply to {args.operator}")


def _of_operator(args: argparse.Namespace) -> tuple[Profile, dict[str, Any], list[Profile]]:
    _refuse(args, dict.fromkeys(own_file.OPTIONS))
    if args.shape is None:
        raise ValueError(f"{args.operator} needs --shape")
    request = {"operator": args.operator, "shape": args.shape, "dtype": args.dtype or "float16"}
    request |= {name: getattr(args, name) for name in OPTIONS}
    workload, soc, tuning = (
        Workload(**request),
        find_soc(args.soc),
        Tuning(args.buffers, args.tile, args.cores),
    )
    result = profiler.profile(workload, soc, tuning, TRACED_CORES if args.trace else 1 if args.plot else 0)
    return result, request, _sweep(workload, soc, tuning) if args.sweep else []


def _of_file(args: argparse.Namespace) -> tuple[Profile, dict[str, Any], list[Profile]]:
    _refuse(args, dict.fromkeys(["shape", "dtype", "buffers", "tile", "sweep"]))
    _refuse(args, {name: option.default for name, option in OPTIONS.items()})
    return own_file.profile(Path(args.operator), args), {"operator": args.operator}, []


def _sweep(workload: Workload, soc: Soc, fixed: Tuning) -> list[Profile]:
    """The distinct plans that fit, quickest first."""
    from tqdm import tqdm

    grid = profiler.sweep_grid(workload, soc, fixed)
    results = tqdm(profiler.sweep(workload, soc, grid), "plans", len(grid), leave=False, disable=None)
    distinct = {str(result.plans): result for result in results if result is not None}
    return sorted(distinct.values(), key=lambda result: result.time_us)


def _describe_sweep(result: Profile, swept: list[Profile]) -> list[str]:
    if not swept:
        return []
    excess = result.time_us / swept[0].time_us - 1
    lines = [
        "",
        f"The quickest of {len(swept)} modelled plans. The one above takes {excess:+.1%} on the first.",
    ]
    return lines + [
        f"{other.time_us:10.2f} us  {describe_plan(other.plans[0])}" for other in swept[:SWEEP_ROWS]
    ]
