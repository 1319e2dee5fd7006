"""Gradients that a forward pass computed, for a bprop to hand out."""

from typing import Any

import mindspore as ms
from mindspore import Tensor

from ..._mindspore import AtCompileTime
from ...runtime.staging import narrow, widen


def scaled(gradient: Tensor, dloss: Tensor, dtype: Any) -> Tensor:
    """A gradient that the forward pass computed, times that of the loss."""
    return narrow(_scaler(dloss)(gradient, dloss), dtype)


def _multiplied(gradient: Tensor, dloss: Tensor) -> Tensor:
    return widen(gradient) * dloss


def _multiplied_eagerly(gradient: Tensor, dloss: Tensor) -> Tensor:
    """A widened copy is ours to overwrite."""
    return gradient * dloss if gradient.dtype == ms.float32 else widen(gradient).mul_(dloss)


def _unscaled(gradient: Tensor, _dloss: Tensor) -> Tensor:
    return gradient


# Where the loss itself is differentiated, a graph knows that its gradient is 1, and needs no second dweight.
# An eager bprop may run again, so it never hands out what it has kept.
_scaler = AtCompileTime(
    "scaler",
    lambda _dloss: _multiplied_eagerly,
    lambda dloss: _unscaled if dloss["value"] is not None and dloss["value"].asnumpy() == 1 else _multiplied,
)
