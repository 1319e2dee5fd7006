"""Microseconds for an eager call at 128 tokens, beside PyTorch's forms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import mindspore as ms

from .. import pytorch
from ..contenders import finished
from ..timing import turn_of
from . import Figures, Setup, Verdict

DEFAULT = True
NEEDED = {"rope": 1.0, "swiglu": 1.5}


def measure(setup: Setup) -> Figures:
    figures: Figures = {}
    ms.set_context(mode=ms.PYNATIVE_MODE)
    try:
        for row in (replace(row, tokens=128) for row in setup.rows("pynative")):
            call = row.call()
            turns = {
                "ours": turn_of(finished(partial(call.function, *call.tensors(), backend=setup.backend)))
            }
            if setup.torch:
                columns = [name for name in pytorch.COLUMNS if name in row.peers]
                turns |= {name: setup.torch.turn(pytorch.row_run, row, name) for name in columns}
            times = setup.milliseconds(turns)
            figures |= {f"{row.operator} {name}": 1000 * time for name, time in times.items()}
    finally:
        ms.set_context(mode=ms.GRAPH_MODE)
    return figures


def targets(figures: Figures) -> Iterator[Verdict]:
    for operator, needed in NEEDED.items():
        theirs = [figures[name] for column in pytorch.COLUMNS if (name := f"{operator} {column}") in figures]
        found = {operator: min(theirs) / figures[f"{operator} ours"]} if theirs else {}
        yield Verdict(f"Eager {operator} at 128 tokens, over PyTorch's fastest form", needed, False, found)
