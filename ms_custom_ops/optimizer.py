"""`mco.AdamW`: the gradients' norm, clipping and the update, in a few launches for all tensors."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import mindspore as ms
from mindspore import ParameterTuple, Tensor, nn
from mindspore.common.initializer import initializer

from ._mindspore import AtCompileTime
from .backends import choice
from .layers.settings import Settings
from .ops.adam_w import adam_w
from .parallel.gradient_norm import global_squares
from .runtime.lists import batches, describe_eagerly, describe_in_graph, pick
from .runtime.staging import widen


class AdamW(nn.Optimizer):
    """PyTorch's AdamW, after its `clip_grad_norm_`. `optimizer(gradients)` returns the norm before clipping.

    If that is not finite nothing changes. Parameter groups and schedules are those of MindSpore's optimisers.
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: Any = 0.01,
        *,
        max_grad_norm: float | None = None,
        backend: str | None = None,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        if backend is not None:
            choice.check_name(backend, "AdamW: backend")
        if self.is_group and any(self.grad_centralization_flags):
            raise ValueError("AdamW: a group asks for grad_centralization, which is not supported")
        _check_weights(self.parameters)
        self.backend, self._options = backend, _options(betas, eps, max_grad_norm)
        self.moment1, self.moment2 = (
            _moments(self.parameters, "moment1"),
            _moments(self.parameters, "moment2"),
        )
        self._launches = batches(
            (x.dtype, id(self.group_lr[i]), self.group_weight_decay[i]) if self.is_group else x.dtype
            for i, x in enumerate(self.parameters)
        )
        self._names = tuple(x.name for x in self.parameters)
        self._whole_sizes = tuple(None if x.sliced else x.size for x in self.parameters)

    def construct(self, gradients: Sequence[Tensor]) -> Tensor:
        gradients = tuple(gradients)
        _check(self._names, self.parameters, gradients)
        squares = global_squares(gradients, self._whole_sizes, self.backend)
        norm = None
        for indices in self._launches:
            norm = adam_w(
                (squares, self.global_step, self._rate(indices[0]), self._decay(indices[0])),
                pick(self.parameters, indices),
                pick(gradients, indices),
                pick(self.moment1, indices),
                pick(self.moment2, indices),
                self._options,
                indices[0] == self._launches[-1][0],
                self.backend,
            )
        return norm

    def _rate(self, index: int) -> Tensor:
        """`get_lr` would evaluate a group's schedule again for each of its parameters."""
        rate = self.learning_rate[index] if self.is_group_lr else self.learning_rate
        return widen(rate(self.global_step)) if self.dynamic_lr else rate

    def _decay(self, index: int) -> Tensor:
        decay = self.weight_decay[index] if self.is_group else self.weight_decay
        scheduled = self.dynamic_decay_flags[index] if self.is_group else self.dynamic_decay_flags
        return widen(decay(self.global_step)) if scheduled else decay


def retire(parameter: ms.Parameter, cause: str) -> None:
    """Mark a parameter that has left its model, so that an `AdamW` which holds it refuses its next step."""
    parameter.requires_grad, parameter.retired_by = False, cause


def _check_weights(weights: ParameterTuple) -> None:
    narrow = [(x.name, str(x.dtype).lower()) for x in weights if x.dtype != ms.float32]
    for name, dtype in narrow:
        if dtype not in ("float16", "bfloat16"):
            raise TypeError(f"AdamW: {name} has dtype {dtype}, but needs float32, float16 or bfloat16")
    if narrow:
        warnings.warn(
            f"AdamW: {narrow[0][0]} is {narrow[0][1]}, so a step below half of its last place is lost. "
            "For the usual rates keep the weights in float32, and compute in 16 bits with to_float or AMP.",
            stacklevel=3,
        )


def _options(betas: Any, eps: Any, max_grad_norm: Any) -> tuple[float, ...]:
    given = Settings({"betas": betas, "eps": eps, "max_grad_norm": max_grad_norm}, "AdamW")
    pair = betas if isinstance(betas, tuple | list) and len(betas) == 2 else [None]
    if not all(isinstance(beta, int | float) and 0 <= beta < 1 for beta in pair):
        raise given.error("betas", "to be two numbers from 0 up to, but not including, 1")
    limit = 0.0 if max_grad_norm in (None, math.inf) else given.number("max_grad_norm")
    return 1.0 - betas[0], 1.0 - betas[1], given.number("eps", or_zero=True), limit


def _moments(weights: ParameterTuple, prefix: str) -> ParameterTuple:
    """Clones, which MindSpore splits over devices as it does their weights."""
    if ms.get_context("device_target") == "CPU":  # splits none, and `clone` first copies each weight, slowly
        zeros = ((initializer("zeros", x.shape, ms.float32), f"{prefix}.{x.name}") for x in weights)
        return ParameterTuple([ms.Parameter(*each) for each in zeros])
    moments = weights.clone(prefix, "zeros")
    for moment in moments:
        if moment.dtype != ms.float32:
            moment.set_dtype(ms.float32)
    return moments


def _check_gradients(names: Sequence[str], weights: Sequence[Any], gradients: Sequence[Any]) -> bool:
    """All of them, before the first launch writes anything. Each tensor is given as its shape and dtype."""
    if len(gradients) != len(weights):
        raise ValueError(f"AdamW: got {len(gradients)} gradients, but has {len(weights)} parameters")
    for name, (shape, dtype), (given_shape, given_dtype) in zip(names, weights, gradients, strict=True):
        if given_dtype not in (dtype, ms.float32):
            found = "is no dense tensor" if given_dtype is None else f"has dtype {str(given_dtype).lower()}"
            raise TypeError(f"AdamW: the gradient of {name} {found}, but needs its dtype or float32")
        if given_shape != shape and min(given_shape, default=0) >= 0:
            raise ValueError(
                f"AdamW: the gradient of {name} has shape {list(given_shape)}, but needs {list(shape)}"
            )
    return True


_check = AtCompileTime(
    "check_gradients",
    lambda names, *lists: _check_gradients(names, *map(describe_eagerly, lists)),
    lambda names, *lists: _check_gradients(names["value"], *map(describe_in_graph, lists)),
)
