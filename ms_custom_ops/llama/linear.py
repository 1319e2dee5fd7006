"""How a LLaMA's matrices are made."""

from typing import Any

import mindspore as ms
from mindspore import nn
from mindspore.common.initializer import Normal

from ..layers.dense import HostDense
from .config import LlamaConfig


def linear(
    config: LlamaConfig, inputs: int, outputs: int, bias: bool, dtype: Any, backend: str | None
) -> nn.Dense:
    arguments = inputs, outputs, Normal(config.initializer_range), "zeros", bias
    if ms.get_context("device_target") == "CPU":
        return HostDense(*arguments, dtype=dtype, backend=backend)
    return nn.Dense(*arguments, dtype=dtype)
