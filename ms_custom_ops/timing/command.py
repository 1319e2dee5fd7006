"""Model an Ascend C kernel's time and pipes, without an NPU."""

import argparse
import json
from pathlib import Path
from typing import Any

from ms_custom_ops.timing import profiler, timeline
from ms_custom_ops.timing.model import Soc
from ms_custom_ops.timing.native import Tuning, find_soc
from ms_custom_ops.timing.profiler import Profile
from ms_custom_ops.timing.workloads import OPERATORS, OPTIONS, Workload, flag

NOTICE = "Modelled from the kernel's instruction trace, not measured on an NPU."
TRACED_CORES = 4
SWEEP_ROWS = 10


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or not 0 < int(text) < 2**40:
        raise argparse.ArgumentTypeError(f"'{text}' is not a length or count of 1 or more")
    return int(text)


def _shape(text: str) -> tuple[int, ...]:
    return tuple(_positive(length) for length in text.split(","))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("operator", choices=OPERATORS, metavar="OP", help=", ".join(OPERATORS))
    add("--shape", type=_shape, required=True, help="of the first input, such as 1,2048,11008")
    add("--dtype", choices=["float16", "bfloat16", "float32"], default="float16", help="default: float16")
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
    workload = Workload(
        args.operator, args.shape, args.dtype, **{name: getattr(args, name) for name in OPTIONS}
    )
    soc, tuning = find_soc(args.soc), Tuning(args.buffers, args.tile, args.cores)
    result = profiler.profile(workload, soc, tuning, TRACED_CORES if args.trace else 1 if args.plot else 0)
    title = f"{workload.operator} {list(workload.shape)} {workload.dtype} on {soc.name}"
    if args.plot:
        timeline.write_plot(args.plot, {title: result})
    if args.trace:
        timeline.write_trace(args.trace, title, result)
    swept = _sweep(workload, soc, tuning) if args.sweep else []

    if args.json:
        request = {"operator": args.operator, "shape": args.shape, "dtype": args.dtype, **workload.options}
        report = {"modelled": True, "notice": NOTICE, **request, "soc": soc.name, **_figures(result)}
        print(
            json.dumps(
                report | ({"sweep": [_figures(other) for other in swept]} if args.sweep else {}), indent=2
            )
        )
    else:
        print(title, NOTICE, "", *_describe(result, soc), *_describe_sweep(result, swept), sep="\n")
    return 0


def _sweep(workload: Workload, soc: Soc, fixed: Tuning) -> list[Profile]:
    """The distinct plans that fit, quickest first."""
    from tqdm import tqdm

    grid = profiler.sweep_grid(workload, soc, fixed)
    results = tqdm(profiler.sweep(workload, soc, grid), "plans", len(grid), leave=False, disable=None)
    distinct = {str(result.plans): result for result in results if result is not None}
    return sorted(distinct.values(), key=lambda result: result.time_us)


def _figures(result: Profile) -> dict[str, Any]:
    return {
        "time_us": result.time_us,
        "bound_us": result.bound_us,
        "utilisation": result.utilisation,
        "bandwidth_gb_s": result.moved_bytes / result.time_us / 1e3,
        "ub_bytes": result.ub_bytes,
        "plans": result.plans,
        "bottleneck": result.bottleneck,
    }


def _plan(plan: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in plan.items() if key != "kernel")


def _describe(result: Profile, soc: Soc) -> list[str]:
    busy = ", ".join(
        f"{pipe} {share:.0%}" for pipe, share in result.utilisation.items() if share or pipe != "cube"
    )
    rows = [
        ("time", f"{result.time_us:.2f} us"),
        ("bound", f"{result.bound_us:.2f} us for the unavoidable bytes, {result.efficiency:.0%} of the time"),
        ("bandwidth", f"{_figures(result)['bandwidth_gb_s']:.0f} GB/s, reads and writes together"),
        ("pipes busy", busy),
        ("UB", f"{result.ub_bytes} of {soc.ub_bytes} bytes"),
        *(("plan", f"{plan['kernel']}: {_plan(plan)}") for plan in result.plans),
        ("bottleneck", result.bottleneck),
    ]
    return [f"{name:<12}{value}" for name, value in rows]


def _describe_sweep(result: Profile, swept: list[Profile]) -> list[str]:
    if not swept:
        return []
    excess = result.time_us / swept[0].time_us - 1
    lines = [
        "",
        f"The quickest of {len(swept)} modelled plans. The one above takes {excess:+.1%} on the first.",
    ]
    return lines + [f"{other.time_us:10.2f} us  {_plan(other.plans[0])}" for other in swept[:SWEEP_ROWS]]
