"""The RMSNorm layer."""

import math
import numbers
from typing import Any

import mindspore as ms
from mindspore import Parameter, Tensor
from mindspore.common.initializer import initializer

from ..ops.rms_norm import add_rms_norm, rms_norm
from ..runtime.staging import narrow
from .base import Leaf
from .settings import Settings


class RMSNorm(Leaf):
    """`norm(x)` is `rms_norm`. `norm(x, residual)` is `add_rms_norm`, and returns (normed, x + residual).

    The weight starts at 1 - offset, so that a new layer only normalises.
    """

    eps: float
    weight: Parameter
    offset = 0.0  # of a layer that was pickled without one

    def __init__(
        self,
        hidden_size: int,
        eps: float = 1e-6,
        backend: str | None = None,
        *,
        offset: float = 0.0,
        dtype: Any = ms.float32,
    ) -> None:
        super().__init__(backend)
        given = Settings({"hidden_size": hidden_size, "eps": eps, "offset": offset}, "RMSNorm")
        if not (isinstance(offset, numbers.Real) and math.isfinite(offset)):
            raise given.error("offset", "to be a finite number")
        self.eps, self.offset = given.number("eps", or_zero=True), float(offset)
        start = initializer(1 - self.offset, [given.count("hidden_size")], dtype)
        self.weight = Parameter(start, name="weight")

    def construct(self, x: Tensor, residual: Tensor | None = None) -> Any:
        return self.normalize(x, residual, self.weight, self.backend)

    def normalize(self, x: Tensor, residual: Tensor | None, weight: Tensor, backend: str | None) -> Any:
        if residual is None:
            return rms_norm(x, weight, self.eps, offset=self.offset, backend=backend)
        x = narrow(x, residual.dtype)  # AMP may run a branch in 16 bits beside a float32 residual stream
        return add_rms_norm(x, residual, weight, self.eps, offset=self.offset, backend=backend)
