"""The model's Dense cells, and when an operator may read a Dense's weights instead of calling it."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ..ops.matmul import amp_casts_products, linear
from ..runtime.staging import at_compile_time
from .base import is_as_built


class HostDense(nn.Dense):
    """On a CPU our product is faster than MindSpore's, whose threads also spin while our kernels run.

    A bfloat16 weight serves a float32 x as it is; the bias is then float32.
    AMP knows only MindSpore's product, so wherever AMP is at work, that one runs.
    """

    def __init__(self, *args: Any, backend: str | None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.backend = backend
        if self.has_bias and self.bias.dtype == ms.bfloat16:
            self.bias.set_dtype(ms.float32)

    def construct(self, x: Tensor) -> Tensor:
        uncast = _is_uncast(self)
        if uncast and not amp_casts_products():
            _refuse_narrow_training(self, x.dtype)
            y = linear(x, self.weight, self.bias, backend=self.backend)
        else:
            y = self.matmul(x.reshape(-1, x.shape[-1]), self.weight)
            if self.has_bias:
                y = self.bias_add(y, self.bias)
            y = y.reshape(x.shape[:-1] + self.weight.shape[:1])
        return self.activation(y) if self.activation_flag else y


class NpuDense(nn.Dense):
    """It makes fewer calls than `nn.Dense`, and avoids BiasAdd's slow aclop route.

    `mint`'s `linear` would be one call, but its weight's gradient is a transpose, which an optimiser must copy.
    """

    def construct(self, x: Tensor) -> Tensor:
        shape = x.shape
        y = self.matmul(x.reshape(-1, shape[-1]), self.weight)
        if self.has_bias:
            y = y + self.bias
        y = y.reshape(shape[:-1] + self.weight.shape[:1])
        return self.activation(y) if self.activation_flag else y


DENSE = (HostDense, NpuDense, nn.Dense, nn.Linear)


@at_compile_time
def _is_uncast(dense: HostDense) -> bool:
    """AMP level O1 makes a subclass; O2, O3 and `to_float` set a flag."""
    flags = dense.get_flags()
    return type(dense) is HostDense and not flags.get("fp16") and not flags.get("bf16")


@at_compile_time
def _refuse_narrow_training(dense: HostDense, activations: Any) -> bool:
    weight = dense.weight
    if dense.training and weight.requires_grad and activations == ms.float32 != weight.dtype:
        raise TypeError(
            f"{weight.name} is held as {str(weight.dtype).lower()}, which would round most updates away. "
            "To train all weights, load the model as float32. To keep 16 bits, freeze them with add_lora."
        )
    return True


@at_compile_time
def plain_dense(owner: nn.Cell, *names: str) -> bool:
    """Whether the children with those names compute x weight^T + bias, and nothing else.

    An adapter, a subclass, a hook, an activation or a precision of its own makes it false.
    """
    return all(
        is_as_built(cell, *DENSE, beside=owner) and getattr(cell, "activation", None) is None
        for cell in (getattr(owner, name) for name in names)
    )
