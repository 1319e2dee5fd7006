"""From token ids to vectors."""

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops
from mindspore.common.initializer import Normal, initializer

from ..ops.staging import Staged
from .config import LlamaConfig


class Embedding(nn.Cell):
    """The padding token's row gets no gradient from here. An id outside the table is an error.

    A graph cannot raise one and stay usable, so there such a token is NaN.
    """

    def __init__(self, config: LlamaConfig, dtype: Any) -> None:
        super().__init__()
        shape = [config.vocab_size, config.hidden_size]
        self.weight = Parameter(initializer(Normal(config.initializer_range), shape, dtype), name="weight")
        pad = config.pad_token_id  # as in transformers, -1 is the last row
        self.padding_idx = pad + shape[0] * (pad < 0) if isinstance(pad, int) else -1

    def construct(self, ids: Tensor) -> Tensor:
        count = self.weight.shape[0]
        _check_if_eager(ids, count)
        outside = ops.logical_or(ids < 0, ids >= count)
        rows = ops.gather(self.weight, ids * ops.cast(ops.logical_not(outside), ids.dtype), 0)
        learns = ops.masked_fill(ops.cast(ids != self.padding_idx, ms.float32), outside, float("nan"))
        frozen = ops.stop_gradient(rows)
        return frozen + (rows - frozen) * ops.cast(ops.expand_dims(learns, -1), rows.dtype)


def require_known_ids(caller: str, ids: np.ndarray, count: int) -> None:
    if (outside := ids[(ids < 0) | (ids >= count)]).size:
        raise ValueError(f"{caller}: input_ids holds {outside[0]}, but needs ids from 0 to {count - 1}")


_check_if_eager = Staged(
    "check_token_values",
    lambda ids, count: require_known_ids("LlamaForCausalLM", ids.asnumpy(), count),
    lambda *_: True,
)
