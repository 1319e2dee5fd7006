"""What our layers share."""

from typing import Any

from mindspore import nn

from .. import _mindspore
from .._mindspore import cells, recompute
from ..backends import choice

_PRECISIONS = {"fp16", "bf16", "fp32"}


class Layer(nn.Cell):
    """A cell with a backend. `None` is looked up when the layer runs or compiles, not when it is built."""

    def __init__(self, backend: str | None = None) -> None:
        super().__init__()
        if backend is not None:
            choice.check_name(backend, f"{type(self).__name__}: backend")
        self.backend = backend

    def recompute(self, *args: Any, **options: Any) -> None:
        super().recompute(*args, **options)
        recompute.follow_parameters(self)


class Leaf(Layer):
    """A layer with nothing in it for AMP level O1 to cast."""


_mindspore.keep_from_rewriting(Leaf)


class OwnPrecision(Leaf):
    """A layer that `to_float` and AMP leave alone: nothing casts its inputs, its constants or its results."""

    def add_flags(self, **flags: Any) -> "OwnPrecision":
        if flags.keys() & _PRECISIONS:
            _mindspore.stop_casts_in(self)  # a graph casts only in cells that carry a flag
        return super().add_flags(**{name: value for name, value in flags.items() if name not in _PRECISIONS})


def is_as_built(cell: nn.Cell, *kinds: type, beside: nn.Cell | None = None) -> bool:
    """Whether a call of the cell runs the `construct` that its class was written with, and nothing else.

    The class must be one of `kinds`, or else one of this package's. A subclass, a hook or a replaced
    `construct` makes it false. So does a precision from `to_float` or AMP, unless `beside` has the same.
    """
    kind = type(cell)
    if _is_ours(kind.__module__):
        # `functools.wraps` copies a function's __module__, but not its globals.
        known = _is_ours(getattr(kind.construct, "__globals__", {}).get("__name__", ""))
    else:
        known = kind in (*kinds, nn.CellList)
    return (
        known
        and (not kinds or kind in kinds)
        and "construct" not in vars(cell)
        and not cells.may_have_hooks(cell)
        and _precision(cell) == (set() if beside is None else _precision(beside))
    )


def _is_ours(module: str) -> bool:
    return module.startswith("ms_custom_ops.")


def _precision(cell: nn.Cell) -> set[str]:
    return {name for name in _PRECISIONS if cell.get_flags().get(name)}
