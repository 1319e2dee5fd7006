"""What our layers share."""

from mindspore import nn

from ..backends import choice


class Layer(nn.Cell):
    """A cell with a backend. `None` is looked up when the layer runs or compiles, not when it is built."""

    def __init__(self, backend: str | None = None) -> None:
        super().__init__()
        if backend is not None:
            choice.check_name(backend, f"{type(self).__name__}: backend")
        self.backend = backend
