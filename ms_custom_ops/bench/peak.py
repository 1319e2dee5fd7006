"""The most memory that this process holds during a call."""

import re
from pathlib import Path
from typing import NamedTuple

from .timing import Run


class Peak(NamedTuple):
    """In MB."""

    total: float
    added: float  # beyond what the process held before


def peak_of(run: Run) -> Peak:
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = megabytes("VmRSS")
    run()
    return Peak(megabytes("VmHWM"), megabytes("VmHWM") - before)


def megabytes(field: str) -> float:
    return 1024e-6 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])
