"""A profile's instructions as a picture, or as a trace for Perfetto."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from ms_custom_ops.timing.native import PIPES

TRACED_CORES = 4
LABELS = {"mte2": "MTE2 (in)", "vector": "vector", "cube": "cube", "mte3": "MTE3 (out)", "scalar": "scalar"}
COLOURS = {"mte2": "#0072b2", "vector": "#d55e00", "cube": "#cc79a7", "mte3": "#009e73", "scalar": "#666666"}


class Instruction(NamedTuple):
    core: int
    pipe: str
    name: str
    source: str
    start_us: float
    end_us: float


class Timed(Protocol):
    """What is drawn of a profile."""

    timeline: list[Instruction]
    time_us: float


def write_trace(path: Path, title: str, profile: Timed) -> None:
    """In Chrome's trace format, with a process for each core and a thread for each pipe."""
    events: list[dict[str, object]] = []
    for core in sorted({step.core for step in profile.timeline}):
        events.append(
            {"ph": "M", "name": "process_name", "pid": core + 1, "args": {"name": f"core {core} (modelled)"}}
        )
        events += [
            {
                "ph": "M",
                "name": "thread_name",
                "pid": core + 1,
                "tid": 100 * core + i + 1,
                "args": {"name": LABELS[pipe]},
            }
            for i, pipe in enumerate(PIPES)
        ]
    # Slices of a thread may not overlap, but a copy starts while the one before waits out its latency.
    free_at: dict[tuple[int, str], int] = {}
    for step in profile.timeline:
        start = max(round(step.start_us * 1000), free_at.get((step.core, step.pipe), 0))
        end = free_at[step.core, step.pipe] = max(start, round(step.end_us * 1000))
        where = {"pid": step.core + 1, "tid": 100 * step.core + PIPES.index(step.pipe) + 1}
        when = {"ts": start / 1000, "dur": (end - start) / 1000}
        events.append({"ph": "X", "name": step.name, **where, **when, "args": {"source": step.source}})
    path.write_text(json.dumps({"traceEvents": events, "otherData": {"modelled": True, "title": title}}))


def write_plot(path: Path, profiles: Mapping[str, Timed]) -> None:
    """The first core's pipes, in one panel for each titled profile."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise RuntimeError("a plot needs matplotlib: pip install matplotlib") from error

    figure = Figure(figsize=(9, 0.4 + 1.6 * len(profiles)), layout="constrained")
    panels = figure.subplots(len(profiles), sharex=True, squeeze=False)[:, 0]
    for panel, (title, profile) in zip(panels, profiles.items(), strict=True):
        steps = [step for step in profile.timeline if step.core == 0]
        pipes = [pipe for pipe in LABELS if any(step.pipe == pipe for step in steps)]
        for row, pipe in enumerate(pipes):
            bars = [(step.start_us, step.end_us - step.start_us) for step in steps if step.pipe == pipe]
            edge = 0.4 if len(bars) < 150 else 0
            panel.broken_barh(
                bars, (row - 0.4, 0.8), facecolor=COLOURS[pipe], edgecolor="white", linewidth=edge
            )
        panel.set_yticks(range(len(pipes)), [LABELS[pipe] for pipe in pipes])
        panel.invert_yaxis()
        panel.axvline(profile.time_us, color="black", linestyle=":", linewidth=1)
        panel.set_title(f"{title}: {profile.time_us:.2f} µs, modelled", loc="left", fontsize=10)
    panels[-1].set_xlim(left=0)
    panels[-1].set_xlabel("modelled µs on core 0; the last core ends at the dotted line")
    figure.savefig(path, dpi=100)
