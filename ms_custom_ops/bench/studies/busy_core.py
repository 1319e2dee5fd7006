"""ms while another process spins: with our default threads, and with one."""

import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from unittest import mock

from ...backends import cpu
from ..contenders import ours
from ..timing import Turn
from . import Figures, Setup, Verdict, ratios

DEFAULT = False


def measure(setup: Setup) -> Figures:
    if setup.backend != "cpu":
        return {}
    turns: dict[str, Turn] = {}
    for row in setup.rows("busy_core"):
        for tokens in (128, 2048):
            turn = ours(replace(row, tokens=tokens), setup.backend)
            turns[f"{row.operator} {tokens} busy"] = partial(_beside_a_spinner, turn)
            turns[f"{row.operator} {tokens} one thread"] = partial(_with_one_thread, turn)
    return setup.milliseconds(turns)


def _with_one_thread(turn: Turn) -> list[float]:
    with mock.patch.dict(os.environ, MS_CUSTOM_OPS_THREADS="1"):
        cpu.configure()
        times = turn()
    cpu.configure()
    return times


def _beside_a_spinner(turn: Turn) -> list[float]:
    program = "import time; print(flush=True); end = time.time() + 60\nwhile time.time() < end: pass"
    with subprocess.Popen([sys.executable, "-S", "-c", program], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            return turn()
        finally:
            process.kill()


def targets(figures: Figures) -> Iterator[Verdict]:
    yield Verdict(
        "Time beside a busy core, over one thread's", 1.3, True, ratios(figures, "busy", "one thread")
    )
