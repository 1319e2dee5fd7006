"""The SwiGLU layer."""

from mindspore import Tensor

from ..ops.swiglu import swiglu
from .base import Layer


class SwiGLU(Layer):
    """silu(gate) * up."""

    def construct(self, gate: Tensor, up: Tensor) -> Tensor:
        return swiglu(gate, up, backend=self.backend)
