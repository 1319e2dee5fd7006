"""The private state of a cell."""

import contextvars
import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import nn

from .names import find

_HOOKS = ("_forward_pre_hook", "_forward_hook", "_backward_pre_hook", "_backward_hook")


def forget_graphs(model: nn.Cell) -> None:
    """Make a model compile again. MindSpore files a cell's graphs under the time of its creation."""
    for _, cell in model.cells_and_names():
        find("patch", "_create_time", cell)
        cell._create_time = time.time_ns()
        find("patch", "phase_cache", cell).clear()


def may_have_hooks(cell: nn.Cell) -> bool:
    """Forward or backward ones. A MindSpore that has renamed their dicts loses fusions, and stays right."""
    return any(getattr(cell, kind, True) for kind in _HOOKS)


def descendants(model: nn.Cell) -> dict[str, nn.Cell]:
    """The cells in a model by their paths, without itself and without the helpers that `recompute()` adds."""
    return {path: cell for path, cell in model.cells_and_names() if path and "_recompute_cell" not in path}


def registries(cell: nn.Cell) -> list[dict[Any, Any]]:
    """The dicts that hold a cell's children, parameters, buffers and hooks."""
    return [find("a KVCache", name, cell) for name in ("_cells", "_params", "_buffers", *_HOOKS)]


@functools.cache
def bookkeeping() -> frozenset[str]:
    """The attributes of every cell that have no bearing on what it computes."""
    return frozenset(vars(nn.Cell())) - {"training", "mixed_precision_type", "_cells"}


_eager = contextvars.ContextVar("eager", default=False)
_eager_threads: set[int] = set()
_eager_lock = threading.Lock()


def eagerly(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call it, and compile none of the cells that it calls, in graph mode either. Other threads notice nothing.

    A cell compiles if `_get_mode` says so, and MindSpore has one mode for the whole process. So that function
    is replaced while such calls run. The replacement changes its answer only inside them.
    """
    process_mode = _process_mode()
    if _eager.get() or process_mode() == ms.PYNATIVE_MODE:
        return function(*args, **kwargs)
    context, thread = contextvars.copy_context(), threading.get_ident()
    context.run(_eager.set, True)
    try:
        with _eager_lock:
            _eager_threads.add(thread)
            ms.context._get_mode = lambda: ms.PYNATIVE_MODE if _eager.get() else process_mode()
        return context.run(function, *args, **kwargs)
    finally:
        with _eager_lock:
            _eager_threads.discard(thread)
            if not _eager_threads:
                ms.context._get_mode = process_mode


@functools.cache
def _process_mode() -> Callable[[], int]:
    return find("a KVCache", "mindspore.context:_get_mode")


def without_gradients(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call it, and record nothing. An interrupt in `_no_grad.__exit__` would leave recording off for good."""
    executor = find("gradients", "mindspore._c_expression:PyNativeExecutor_.get_instance")()
    if not executor.requires_grad():
        return function(*args, **kwargs)
    try:
        executor.set_enable_grad(False)
        return function(*args, **kwargs)
    finally:
        executor.set_enable_grad(True)
