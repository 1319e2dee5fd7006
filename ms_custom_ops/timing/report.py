"""What the timing model says of some launches."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ms_custom_ops.timing import trust
from ms_custom_ops.timing.model import Model, Soc
from ms_custom_ops.timing.native import PIPES, Call
from ms_custom_ops.timing.timeline import Instruction, write_plot, write_trace

NOTICE = "Modelled from the kernel's instruction trace, not measured on an NPU."
BLIND = (
    "the kernel reads values. Beside a placeholder all of UB reads as 0, even what came from a real array, "
    "and nothing is stored. If values steer the kernel, give arrays for all tensors"
)
CHANNELS = ("memory bandwidth", "read and write bandwidth", "L2 bandwidth")


def describe_plan(plan: dict[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in plan.items() if key != "kernel")


@dataclass
class Profile:
    """Modelled figures. Pipe times are means over the cores that run, as in the vendor's profiler."""

    time_us: float = 0
    bound_us: float = 0
    fetch_us: float = 0  # that a core waits for code and tiling
    moved_bytes: int = 0
    ub_bytes: int = 0
    pipe_us: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PIPES, 0.0))
    channel_us: dict[str, float] = field(default_factory=lambda: dict.fromkeys(CHANNELS, 0.0))
    plans: list[dict[str, Any]] = field(default_factory=list)  # one for each launch
    timeline: list[Instruction] = field(default_factory=list)
    guessed: list[str] = field(default_factory=list)  # calls whose cost the vendor does not publish
    blind: bool = False  # the kernel read values, which placeholders had turned into zeros
    scattered_us: float = 0  # not charged: what short rows with gaps would add, at 512 bytes for each
    subject: str = ""
    soc: str = ""
    megahertz: int = 0
    ub_capacity: int = 0

    @property
    def title(self) -> str:
        return f"{self.subject} on {self.soc}"

    @property
    def efficiency(self) -> float:
        return self.bound_us / self.time_us

    @property
    def bandwidth_gb_s(self) -> float:
        return self.moved_bytes / self.time_us / 1e3

    @property
    def utilisation(self) -> dict[str, float]:
        return {pipe: busy / self.time_us for pipe, busy in self.pipe_us.items()}

    @property
    def likely_us(self) -> tuple[float, float] | None:
        """The times that measured launches like this one suggest. None if there are too few of them."""
        band = None if self._doubt() else self._band()
        return (band.least * self.time_us, band.most * self.time_us) if band else None

    def _doubt(self) -> str | None:
        """Why no measured launch is a guide to this one, whatever its length."""
        if self.blind:
            return "placeholders may have changed the time"
        if self.pipe_us["cube"]:
            return "the cube is checked only against one large Matmul"
        if self.scattered_us > trust.MOST_SCATTERED * self.time_us:
            return "short rows are written with gaps, which can take several times the modelled time"
        if self.megahertz < trust.SLOWEST_MEGAHERTZ:
            return f"no measured launch is from a chip like the {self.soc}"
        return None

    def _band(self) -> trust.Band | None:
        return trust.band_of(self.time_us, self.plans[0]["cores"]) if len(self.plans) == 1 else None

    @property
    def bottleneck(self) -> str:
        """The busiest resource. A copy pipe also counts as busy while it waits for a shared channel."""
        pipes = {f"the {pipe} pipe": busy for pipe, busy in self.pipe_us.items()}
        working = {name: busy for name, busy in pipes.items() if "mte" not in name} | self.channel_us
        for candidates in (working, pipes):
            name = max(candidates, key=candidates.__getitem__)
            if candidates[name] > 0.6 * self.time_us:
                return name
        return "start-up and latency"

    def append(self, call: Call, report: dict[str, Any], soc: Soc) -> None:
        """Add a launch that follows the ones so far."""
        cores, us = report["cores"], soc.microseconds
        for index, core in enumerate(cores):
            self.moved_bytes += core["read_bytes"] + core["written_bytes"]
            for pipe, busy in zip(PIPES, core["busy"], strict=True):
                self.pipe_us[pipe] += us(busy) / len(cores)
            self.timeline += [
                Instruction(
                    index, PIPES[pipe], name, source, self.time_us + us(start), self.time_us + us(end)
                )
                for name, source, pipe, start, end in core["events"]
            ]
        for channel, busy in zip(CHANNELS, report["channel_cycles"], strict=True):
            self.channel_us[channel] += us(busy)
        self.time_us += us(report["cycles"])
        self.fetch_us += us(report["fetching"])
        self.scattered_us += us(max(core["scattered_shortfall"] for core in cores) / Model().core_write_rate)
        self.ub_bytes = max(self.ub_bytes, report["ub_bytes"])
        self.soc, self.megahertz, self.ub_capacity = soc.name, soc.megahertz, soc.ub_bytes
        self.guessed = sorted({*self.guessed, *report["guessed"]})
        self.plans.append({"kernel": call.operator, "cores": len(cores), **report["plan"]})

    def figures(self) -> dict[str, Any]:
        names = "time_us likely_us bound_us fetch_us utilisation bandwidth_gb_s ub_bytes plans bottleneck"
        return {name: getattr(self, name) for name in [*names.split(), "guessed", "blind"]}

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the first core's timeline, as .png, .svg or .pdf."""
        write_plot(Path(path), {self.title: self})

    def trace(self, path: str | os.PathLike[str]) -> None:
        """Write the first cores' timelines for Perfetto."""
        write_trace(Path(path), self.title, self)

    def _trust(self) -> str:
        if self.likely_us:
            return "{:.1f} to {:.1f} us, going by measured operators of this size".format(*self.likely_us)
        return f"unknown: {self._doubt() or 'too few measured launches have this length and these cores'}"

    def __str__(self) -> str:
        shares = self.utilisation.items()
        rows = [
            ("time", f"{self.time_us:.2f} us"),
            ("likely", self._trust()),
            ("bound", f"{self.bound_us:.2f} us for the unavoidable bytes, {self.efficiency:.0%} of the time"),
            ("fetching", f"{self.fetch_us:.2f} us for code and tiling, which grows with the cores"),
            ("bandwidth", f"{self.bandwidth_gb_s:.0f} GB/s, reads and writes together"),
            (
                "pipes busy",
                ", ".join(f"{pipe} {share:.0%}" for pipe, share in shares if share or pipe != "cube"),
            ),
            ("UB", f"{self.ub_bytes} of {self.ub_capacity} bytes"),
            *(("plan", f"{plan['kernel']}: {describe_plan(plan)}") for plan in self.plans),
            ("bottleneck", self.bottleneck),
        ]
        if self.guessed:
            rows.append(
                ("guessed", f"the cost of {', '.join(self.guessed)}, which the vendor does not publish")
            )
        if self.blind:
            rows.append(("blind", BLIND))
        return "\n".join([self.title, NOTICE, "", *(f"{name:<12}{value}" for name, value in rows)])
