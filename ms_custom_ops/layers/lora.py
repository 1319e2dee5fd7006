"""A low-rank adapter around a Dense cell."""

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn
from mindspore.common.initializer import Uniform, initializer

from ..ops.dropout import dropout
from ..ops.matmul import linear
from ..runtime.staging import narrow
from .base import Layer
from .settings import Settings


class LoRA(Layer):
    """dense(x) + alpha / rank * x down^T up^T, with `dense` frozen. `alpha` defaults to 2 * rank.

    `down` is [rank, inputs] and `up` is [outputs, rank], both float32 whatever the dtype of `dense`.
    `up` starts at zero, so the layer starts as `dense` was. In training mode, `dropout` applies to the x that
    `down` gets.
    """

    def __init__(self, dense: nn.Cell, rank: int, alpha: float | None = None, dropout: float = 0.0) -> None:
        super().__init__(getattr(dense, "backend", None))
        if not isinstance(dense, nn.Dense | nn.Linear):
            raise TypeError(
                f"LoRA: dense has type {type(dense).__name__}, but needs an nn.Dense or nn.Linear"
            )
        if getattr(dense, "activation", None) is not None:
            raise ValueError(
                "LoRA: dense has an activation, so an update could not be merged into its weight"
            )
        given = Settings({"rank": rank, "alpha": alpha, "dropout": dropout}, "LoRA")
        self.rank = given.count("rank", limit=2**16)
        self.alpha = given.number("alpha", 2 * self.rank)
        self.dropout = given.number("dropout", 0.0, or_zero=True)
        if self.dropout >= 1:
            raise given.error("dropout", "to be below 1")
        outputs, inputs = dense.weight.shape
        for parameter in dense.get_parameters():
            parameter.requires_grad = False
        self.base = dense
        self.down = Parameter(initializer(Uniform(inputs**-0.5), (self.rank, inputs), ms.float32).init_data())
        self.up = Parameter(Tensor(np.zeros((outputs, self.rank), np.float32)))

    def construct(self, x: Tensor) -> Tensor:
        return self.add_update(self.base(x), x, self.down, self.up, self.backend)

    def add_update(self, y: Tensor, x: Tensor, down: Tensor, up: Tensor, backend: Any) -> Tensor:
        """y plus the adapter's term. `shard` calls it with a device's parts of the matrices."""
        x = narrow(x, y.dtype)
        if self.training and self.dropout > 0:
            x = dropout(x, self.dropout)
        low = linear(x, down, scale=self.alpha / self.rank, backend=backend)
        return linear(low, up, None, y, backend=backend)

    def merged_weight(self) -> np.ndarray:
        """The weight of an equivalent Dense. It is float32, since 16 bits would round a small update away."""
        update = self.alpha / self.rank * self.up.asnumpy() @ self.down.asnumpy()
        return self.base.weight.asnumpy().astype(np.float32) + update
