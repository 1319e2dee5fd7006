"""Our functions, split as a graph model of mindformers splits the steps that they replace."""

import importlib
from collections.abc import Callable
from typing import Any

from mindspore import ops
from mindspore.parallel import Layout

from ..._mindspore import splits_graphs
from ...parallel.sharded import sharded

GRAPH = "mindformers.parallel_core.training_graph"


def layout(*axes: str) -> Layout:
    """On the device matrix that mindformers made for the model, with its names: dp, cp and tp."""
    return importlib.import_module(f"{GRAPH}.device_matrix").layout(*axes)


def layouts_of(primitive: ops.Primitive) -> tuple[Layout, ...]:
    """Those that mindformers gave its inputs. A norm's depend on where it is, and on sequence parallelism."""
    return tuple(map(_rebuilt, primitive.attrs["in_layout"]))


def _rebuilt(described: dict[str, Any]) -> Layout:
    """A tensor map counts the device matrix's axes from the right, with -1 for none."""
    names = [*described["alias_name"][::-1], "None"]
    axes = [
        tuple(names[index] for index in entry) if isinstance(entry, tuple) else names[entry]
        for entry in described["tensor_map"]
    ]
    return Layout(described["device_matrix"], described["alias_name"])(*axes)


def split(function: Callable[..., Any], layouts: Callable[[], tuple[Layout, ...]]) -> Callable[..., Any]:
    """Only a graph that is split has layouts."""
    return sharded(function, layouts()) if splits_graphs() else function
