"""Keeping `Cell.recompute()` right when the cell changes afterwards."""

import functools
from typing import Any

from mindspore import nn

from .names import find

_FEATURE = "recomputation"
_SCOPE = "recompute_"


def follow_parameters(cell: nn.Cell) -> None:
    """If the cell is recomputed, give a gradient to whichever of its parameters are trainable at each call.

    PyNative mode lists them once, in `recompute()`, and any other then gets zeros without an error.
    """
    wrapper = find(_FEATURE, "_recompute_cell", cell)
    if isinstance(wrapper, nn.Cell) and type(wrapper) is not _wrapper_class():
        cell._recompute_cell = _wrapper_class()(wrapper.wrap_cell.function)


def follow_construct(cell: nn.Cell) -> None:
    """If the cell is recomputed, have PyNative mode run its present `construct`, not that of `recompute()`'s time."""
    wrapper, construct = find(_FEATURE, "_recompute_cell", cell), cell.construct
    if isinstance(wrapper, nn.Cell):
        wrapper.wrap_cell.function = construct
    elif wrapper is not None:  # a closure, from `use_reentrant=False`
        for variable in wrapper.__closure__:
            if getattr(variable.cell_contents, "__self__", None) is cell:
                variable.cell_contents = construct


def recompute_with(owner: nn.Cell, cell: nn.Cell) -> None:
    """Have graphs recompute a new child if they recompute its owner."""
    if (owner.get_scope() or "").startswith(_SCOPE):
        find(_FEATURE, "_set_scope", cell)(_SCOPE)


@functools.cache
def _wrapper_class() -> type:
    base: Any = find(_FEATURE, "mindspore.common.recompute:_RecomputeCell")

    class Recomputed(base):
        def __init__(self, construct: Any) -> None:
            super().__init__(construct)
            # One for each call. MindSpore keeps the last, which gives earlier calls other dropout masks.
            self.generator_states: list[Any] = []

        def construct(self, *args: Any, **kwargs: Any) -> Any:
            self.__dict__["internal_params"] = self.wrap_cell.function.__self__.trainable_params()
            result = super().construct(*args, **kwargs)
            self.generator_states.append(self.cpu_rng_state)
            return result

        def bprop(self, *args: Any) -> Any:
            self.cpu_rng_state = self.generator_states.pop()
            return super().bprop(*args)

    return Recomputed
