"""The SwiGLU layer."""

from mindspore import Tensor

from ..ops.swiglu import swiglu
from .base import Leaf


class SwiGLU(Leaf):
    """silu(gate) * up."""

    def construct(self, gate: Tensor, up: Tensor) -> Tensor:
        return swiglu(gate, up, backend=self.backend)
