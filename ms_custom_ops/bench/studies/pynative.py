"""Microseconds a call in PyNative mode, and how much of that is our Python."""

from collections.abc import Iterator
from dataclasses import replace
from unittest import mock

import mindspore as ms

from ...runtime import dispatch
from ...specs import Call
from ..contenders import finished
from ..timing import Turn, turn_of
from . import Figures, Setup, Verdict

DEFAULT = False


def measure(setup: Setup) -> Figures:
    figures: Figures = {}
    ms.set_context(mode=ms.PYNATIVE_MODE)
    try:
        for row in setup.rows("pynative"):
            for tokens in (1, 16):
                call = replace(row, tokens=tokens).call()
                turns = {"ours": _twenty(call, setup.backend), "unfused": _twenty(call, "reference")}
                times = setup.milliseconds(turns)
                figures |= {f"{row.operator} {tokens} {name}": time * 50 for name, time in times.items()}
                if tokens == 1:
                    figures[f"{row.operator} python"] = _python_alone(setup, call) * 50
    finally:
        ms.set_context(mode=ms.GRAPH_MODE)
    return figures


def _twenty(call: Call, backend: str) -> Turn:
    function, tensors = call.function, call.tensors()
    return turn_of(finished(lambda: [function(*tensors, backend=backend) for _ in range(20)]))


def _python_alone(setup: Setup, call: Call) -> float:
    """Everything up to the primitive, which is replaced by one that does nothing."""
    dispatch.forget_kernels()
    with mock.patch.object(dispatch, "_primitive", lambda *_: lambda *_: None):
        figures = setup.milliseconds({"python": _twenty(call, setup.backend)})
    dispatch.forget_kernels()
    return figures["python"]


def targets(figures: Figures) -> Iterator[Verdict]:
    python = {name: us for name, us in figures.items() if name.endswith("python")}
    yield Verdict("Our Python in PyNative mode, microseconds a call", 10, True, python)
