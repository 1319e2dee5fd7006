"""The benchmark's results as Markdown tables, JSON and a plot."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from ..tables import markdown_table
from . import studies
from .targets import Rows, Studies, verdicts
from .timing import Timing

COLUMNS = ("ours", "kernel", "stream", "unfused", "built-in", "blas", "torch", "compile", "compile*")
PEERS = (
    "unfused",
    "built-in",
    "torch",
    "compile",
    "compile*",
)  # the others are ours, or do only part of the work
ROW_KEYS = ("operator", "model", "tokens", "dtype", "backward", "form")
LEGEND = """\
Median ms (± the interquartile range over rounds). ours: a MindSpore graph call. kernel: the same kernels without
MindSpore. stream: a pass that only moves their bytes. unfused: MindSpore's operators in a graph. built-in: MindSpore's
fused operator. blas: the matrix products alone, in NumPy. torch, compile: PyTorch eager and torch.compile. compile*:
torch.compile of a form rewritten by hand. speed: the fastest peer's time over ours, so above 1 we are faster."""


def speed(times: dict[str, Timing]) -> tuple[str, float] | None:
    """The fastest peer, and its time over ours."""
    peer = min((name for name in PEERS if name in times), key=lambda name: times[name].ms, default=None)
    return (peer, times[peer].ms / times["ours"].ms) if peer else None


def as_list(defaults: dict[str, bool], in_json: bool) -> str:
    if in_json:
        return json.dumps(
            [{"name": name, "default": default} for name, default in defaults.items()], indent=1
        )
    return "\n".join(name + "  (default)" * default for name, default in defaults.items())


def as_json(machine: dict[str, Any], rows: Rows, figures: Studies) -> dict[str, Any]:
    return {
        "machine": machine,
        "rows": [
            {
                **{key: getattr(row, key) for key in ROW_KEYS},
                "times": {name: dataclasses.asdict(timing) for name, timing in times.items()},
                **dict(zip(("fastest_peer", "speed"), speed(times) or (None, None), strict=True)),
            }
            for row, times in rows.items()
        ],
        "studies": figures,
        "targets": [{**dataclasses.asdict(v), "met": v.met} for v in verdicts(rows, figures)],
    }


def as_text(machine: dict[str, Any], rows: Rows, figures: Studies) -> str:
    parts = ["Measured on: " + ", ".join(f"{key} {value}" for key, value in machine.items())]
    if rows:
        columns = [name for name in COLUMNS if any(name in times for times in rows.values())]
        body = [[str(row), *_cells(times, columns)] for row, times in rows.items()]
        parts += [LEGEND, markdown_table(["", *columns, "speed"], body)]
    for name, found in figures.items():
        if found:
            study = studies.load(name)
            body = [[label, _short(value)] for label, value in found.items()]
            for verdict in study.targets(found):
                for label, ratio in verdict.ratios.items():
                    body.append([verdict.target + f" ({label})" * (len(verdict.ratios) > 1), _short(ratio)])
            parts += [f"{study.__doc__}", markdown_table([name, ""], body)]
    return "\n\n".join(parts)


def _cells(times: dict[str, Timing], columns: list[str]) -> list[str]:
    cells = [
        f"{_short(times[name].ms)} ±{times[name].spread:.0%}" if name in times else "" for name in columns
    ]
    found = speed(times)
    return [*cells, f"{found[1]:.2f} of {found[0]}" if found else ""]


def _short(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def plot(machine: dict[str, Any], rows: Rows, path: Path) -> None:
    """A bar for each row: our speed over its fastest peer's."""
    from matplotlib.figure import Figure

    speeds = {str(row): found for row, times in rows.items() if (found := speed(times))}
    ratios = [ratio for _, ratio in speeds.values()]
    figure = Figure(figsize=(10, 1.2 + 0.26 * len(speeds)), layout="constrained")
    axes = figure.add_subplot(xlabel="our speed over the fastest peer's")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    colours = ["C0" if ratio >= 1 else "C1" for ratio in ratios]
    bars = axes.barh(list(speeds), [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.2f} of {peer}" for peer, ratio in speeds.values()], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlim=(min([1, *ratios]) / 2, max([1, *ratios]) * 2), ylim=(len(speeds) - 0.4, -0.6))
    figure.suptitle(f"Measured on {machine['device']}")
    figure.savefig(path, dpi=90)
