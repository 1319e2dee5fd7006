"""The model's smallest cells: a projection or a norm for a config, and the steps that have no weights."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn
from mindspore.common.initializer import Normal

from ..layers.base import Leaf
from ..layers.dense import HostDense, NpuDense
from ..layers.rms_norm import RMSNorm
from ..ops.add import add
from ..ops.attention.function import self_attention
from ..ops.matmul import matmul
from .config import LlamaConfig


def activation_dtype(dtype: Any) -> Any:
    """On a CPU, bfloat16 is only how the matrices are held."""
    return ms.float32 if dtype == ms.bfloat16 and ms.get_context("device_target") == "CPU" else dtype


def dense(config: LlamaConfig, inputs: int, outputs: int, bias: bool, dtype: Any, backend: Any) -> nn.Dense:
    arguments = inputs, outputs, Normal(config.initializer_range), "zeros", bias
    if ms.get_context("device_target") == "CPU":
        return HostDense(*arguments, dtype=dtype, backend=backend)
    return NpuDense(*arguments, dtype=dtype)


def norm(config: LlamaConfig, width: int, dtype: Any, backend: str | None) -> RMSNorm:
    return RMSNorm(width, config.rms_norm_eps, backend, dtype=activation_dtype(dtype))


class CausalAttention(Leaf):
    def construct(
        self, q: Tensor, k: Tensor, v: Tensor, positions: Any, segments: Any, scale: float, window: int | None
    ) -> Tensor:
        return self_attention(q, k, v, positions, segments, scale=scale, window=window, backend=self.backend)


class ResidualAdd(Leaf):
    def construct(self, stream: Tensor, branch: Tensor) -> Tensor:
        return add(stream, branch, backend=self.backend)


class HeadProduct(Leaf):
    """The logits, from the matrix of the head or of a tied embedding."""

    def construct(self, hidden: Tensor, matrix: Tensor) -> Tensor:
        return matmul(hidden, matrix, b_transposed=True, backend=self.backend)
