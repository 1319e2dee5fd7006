"""The benchmark's results as Markdown tables, JSON and a plot."""

import dataclasses
from pathlib import Path
from typing import Any

from .studies import STUDIES
from .targets import Rows, Studies, Verdict, verdicts

COLUMNS = ("ours", "kernel", "stream", "unfused", "built-in", "blas", "torch", "compile", "compile*")
LEGEND = """\
Median ms (± the interquartile range over rounds). ours: a MindSpore graph call. kernel: the same kernels without
MindSpore. stream: a pass that only moves their bytes. unfused: MindSpore's operators in a graph (for linear_swiglu,
two Dense and our swiglu). built-in: MindSpore's fused operator. torch, compile: PyTorch eager and torch.compile.
compile*: torch.compile of RoPE rewritten by halves. blas: linear_swiglu's two products alone, in NumPy."""


def as_json(machine: dict[str, Any], rows: Rows, studies: Studies) -> dict[str, Any]:
    return {
        "machine": machine,
        "rows": [
            {**dataclasses.asdict(case), "times": {name: dataclasses.asdict(t) for name, t in row.items()}}
            for case, row in rows.items()
        ],
        "studies": studies,
        "targets": [{**dataclasses.asdict(v), "met": not v.misses} for v in verdicts(rows, studies)],
    }


def as_text(machine: dict[str, Any], rows: Rows, studies: Studies) -> str:
    parts = ["Measured on: " + ", ".join(f"{key} {value}" for key, value in machine.items())]
    if rows:
        columns = [name for name in COLUMNS if any(name in row for row in rows.values())]
        body = [
            [str(case), *[f"{_short(row[n].ms)} ±{row[n].spread:.0%}" if n in row else "" for n in columns]]
            for case, row in rows.items()
        ]
        parts += [LEGEND, _table(["", *columns], body)]
    for name, figures in studies.items():
        if figures:
            parts += [
                f"{STUDIES[name].__doc__}",
                _table([name, ""], [[k, _short(v)] for k, v in figures.items()]),
            ]
    if found := verdicts(rows, studies):
        parts.append(_table(["Target", "Needed", "Reached", "Met"], [_verdict_cells(v) for v in found]))
    return "\n\n".join(parts)


def _verdict_cells(verdict: Verdict) -> list[str]:
    low, high, count = min(verdict.ratios.values()), max(verdict.ratios.values()), len(verdict.ratios)
    return [
        verdict.target,
        f"{'≤' if verdict.at_most else '≥'} {verdict.needed:g}",
        f"{low:.2f}" if count == 1 else f"{low:.2f} to {high:.2f}",
        f"no: {len(verdict.misses)} of {count} miss" if verdict.misses else "yes",
    ]


def _short(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _table(head: list[str], body: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(head, *body, strict=True)]
    lines = [head, ["-" * width for width in widths], *body]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def plot(machine: dict[str, Any], rows: Rows, path: Path) -> None:
    """Bars for the longest sequence of the first model, one panel for each operator and pass."""
    from matplotlib.figure import Figure

    tokens, model = max(case.tokens for case in rows), next(iter(rows)).model
    shown = [case for case in rows if (case.tokens, case.model) == (tokens, model) and not case.form] or list(
        rows
    )
    panels = list(dict.fromkeys((case.operator, case.backward) for case in shown))[:6]
    figure = Figure(figsize=(11, 1 + 2.3 * ((len(panels) + 1) // 2)), layout="constrained")
    handles = {}
    for index, panel in enumerate(panels):
        axes = figure.add_subplot((len(panels) + 1) // 2, 2, index + 1)
        cases = [case for case in shown if (case.operator, case.backward) == panel]
        names = [name for name in COLUMNS if name in rows[cases[0]]]
        for slot, name in enumerate(names):
            places = [i + slot / (len(names) + 1) for i in range(len(cases))]
            times = [rows[case][name].ms for case in cases]
            handles[name] = axes.bar(places, times, 1 / (len(names) + 1), color=f"C{COLUMNS.index(name)}")
            axes.bar_label(
                handles[name], [f"{t:.0f}" if t >= 10 else f"{t:.2g}" for t in times], fontsize=6.5
            )
        axes.set_xticks([i + 0.35 for i in range(len(cases))], [case.dtype for case in cases])
        axes.set(
            title=f"{panel[0]}, {'forward + backward' if panel[1] else 'forward'}", ylabel="ms", yscale="log"
        )
        axes.margins(y=0.12)
    figure.legend(
        handles=[bars[0] for bars in handles.values()],
        labels=list(handles),
        loc="outside lower center",
        ncols=len(handles),
    )
    figure.suptitle(
        f"LLaMA-{model} sizes, {tokens} tokens; measured on {machine['device']} (lower is better)"
    )
    figure.savefig(path, dpi=90)
