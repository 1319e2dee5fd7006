"""How a LLaMA's matrices are made."""

from typing import Any

from mindspore import nn
from mindspore.common.initializer import Normal

from .config import LlamaConfig


def linear(config: LlamaConfig, inputs: int, outputs: int, bias: bool, dtype: Any) -> nn.Dense:
    return nn.Dense(inputs, outputs, Normal(config.initializer_range), "zeros", bias, dtype=dtype)
