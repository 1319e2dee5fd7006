"""What our layers share."""

from typing import Any

from mindspore import nn

from .. import _mindspore
from ..backends import choice

_PRECISIONS = {"fp16", "bf16", "fp32"}


class Layer(nn.Cell):
    """A cell with a backend. `None` is looked up when the layer runs or compiles, not when it is built."""

    def __init__(self, backend: str | None = None) -> None:
        super().__init__()
        if backend is not None:
            choice.check_name(backend, f"{type(self).__name__}: backend")
        self.backend = backend


class Leaf(Layer):
    """A layer with nothing in it for AMP level O1 to cast."""


_mindspore.keep_from_rewriting(Leaf)


class OwnPrecision(Leaf):
    """A layer that `to_float` and AMP leave alone: nothing casts its inputs, its constants or its results."""

    def add_flags(self, **flags: Any) -> "OwnPrecision":
        if flags.keys() & _PRECISIONS:
            _mindspore.stop_casts_in(self)  # a graph casts only in cells that carry a flag
        return super().add_flags(**{name: value for name, value in flags.items() if name not in _PRECISIONS})
