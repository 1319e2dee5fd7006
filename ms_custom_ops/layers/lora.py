"""A low-rank adapter around a Dense cell."""

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn
from mindspore.common.initializer import Uniform, initializer

from ..ops.matmul import linear
from ..runtime.staging import narrow
from .base import Layer
from .settings import Settings


class LoRA(Layer):
    """dense(x) + alpha / rank * x down^T up^T, with `dense` frozen. `alpha` defaults to 2 * rank.

    `down` is [rank, inputs] and `up` is [outputs, rank], both float32 whatever the dtype of `dense`.
    `up` starts at zero, so the layer starts as `dense` was.
    """

    dropout = 0.0  # what a loaded adapter asks for in training

    def __init__(self, dense: nn.Cell, rank: int, alpha: float | None = None) -> None:
        super().__init__(getattr(dense, "backend", None))
        if not isinstance(dense, nn.Dense | nn.Linear):
            raise TypeError(
                f"LoRA: dense has type {type(dense).__name__}, but needs an nn.Dense or nn.Linear"
            )
        if getattr(dense, "activation", None) is not None:
            raise ValueError(
                "LoRA: dense has an activation, so an update could not be merged into its weight"
            )
        given = Settings({"rank": rank, "alpha": alpha}, "LoRA")
        self.rank = given.count("rank", limit=2**16)
        self.alpha = given.number("alpha", 2 * self.rank)
        outputs, inputs = dense.weight.shape
        for parameter in dense.get_parameters():
            parameter.requires_grad = False
        self.base = dense
        self.down = Parameter(initializer(Uniform(inputs**-0.5), (self.rank, inputs), ms.float32).init_data())
        self.up = Parameter(Tensor(np.zeros((outputs, self.rank), np.float32)))

    def construct(self, x: Tensor) -> Tensor:
        y = self.base(x)
        low = linear(narrow(x, y.dtype), self.down, scale=self.alpha / self.rank, backend=self.backend)
        return linear(low, self.up, None, y, backend=self.backend)

    def add_flags(self, **flags: Any) -> "LoRA":
        if flags.get("training") and self.dropout:
            raise ValueError(
                f"LoRA: this adapter has lora_dropout {self.dropout}, which is not supported in training. "
                "To train it without dropout, pass lora_dropout=0 to load_adapter."
            )
        return super().add_flags(**flags)

    def merged_weight(self) -> np.ndarray:
        """The weight of an equivalent Dense. It is float32, since 16 bits would round a small update away."""
        update = self.alpha / self.rank * self.up.asnumpy() @ self.down.asnumpy()
        return self.base.weight.asnumpy().astype(np.float32) + update
