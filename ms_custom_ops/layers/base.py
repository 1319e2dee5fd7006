"""What our layers share."""

from typing import Any

from mindspore import nn
from mindspore._c_expression import MixedPrecisionType

from ..backends import choice
from ..ops.amp import keep_from_rewriting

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


keep_from_rewriting(Leaf)


class OwnPrecision(Leaf):
    """A layer that `to_float` and AMP leave alone: nothing casts its inputs, its constants or its results."""

    def add_flags(self, **flags: Any) -> "OwnPrecision":
        if flags.keys() & _PRECISIONS:
            # A graph casts only in cells that carry a flag. PyNative mode applies the caller's setting
            # to every operator, until a cell brings its own.
            self.mixed_precision_type = MixedPrecisionType.NOTSET
        return super().add_flags(**{name: value for name, value in flags.items() if name not in _PRECISIONS})
