"""The private state of a cell."""

import time
from typing import Any

from mindspore import nn

from .names import find


def forget_graphs(model: nn.Cell) -> None:
    """Make a model compile again. MindSpore files a cell's graphs under the time of its creation."""
    for _, cell in model.cells_and_names():
        find("patch", "_create_time", cell)
        cell._create_time = time.time_ns()
        find("patch", "phase_cache", cell).clear()


def hooks(cell: nn.Cell) -> list[Any]:
    """The forward and backward hooks on a cell."""
    kinds = ("_forward_pre_hook", "_forward_hook", "_backward_pre_hook", "_backward_hook")
    return [hook for kind in kinds for hook in find("fusing through a Dense", kind, cell).values()]
