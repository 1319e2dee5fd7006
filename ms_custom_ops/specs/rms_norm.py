"""RMSNorm, alone or after a residual sum."""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, terms
from . import DTYPES, Call, Kernel, Launch, Modelled, Profiled, Row, Spec, Target, Tensor, normal
from ._llama import MODELS, random_shape


def _scale(x: Array, eps: float) -> Array:
    return 1 / np.sqrt((x * x).sum(-1, keepdims=True) / x.shape[-1] + eps)


def rms_norm(x: Array, weight: Array, eps: float) -> list[Expected]:
    return [terms(x * _scale(x, eps) * weight)]


def add_rms_norm(x: Array, residual: Array, weight: Array, eps: float) -> list[Expected]:
    return [*rms_norm(x + residual, weight, eps), terms(x, residual)]


def add_rms_norm_grad(
    dy: Array, dsum: Array, x: Array, residual: Array, weight: Array, eps: float
) -> list[Expected]:
    scale = _scale(x + residual, eps)
    normed, rows = (x + residual) * scale, tuple(range(x.ndim - 1))
    products = dy * weight * normed / x.shape[-1]
    direct = terms(scale * dy * weight, dsum)
    through_scale = scale * normed * products.sum(-1, keepdims=True)
    its_bound = RELATIVE * np.abs(scale * normed) * np.abs(products).sum(-1, keepdims=True)
    return [
        Expected(direct.value - through_scale, np.maximum(direct.bound, its_bound)),
        Expected((dy * normed).sum(rows), RELATIVE * np.abs(dy * normed).sum(rows)),
    ]


def rms_norm_grad(dy: Array, x: Array, weight: Array, eps: float) -> list[Expected]:
    return add_rms_norm_grad(dy, np.zeros_like(x), x, np.zeros_like(x), weight, eps)


def torch_rms_norm(x: Any, weight: Any, eps: float) -> Any:
    import torch

    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)


class RmsNorm(Call):
    name = "rms_norm"

    def in_torch(self, *inputs: Any) -> Any:
        return torch_rms_norm(*inputs, **self.options)

    def in_mindspore(self, backend: str) -> dict[str, Callable[..., Any]]:
        from mindspore import ops

        def built_in(x: Any, weight: Any) -> Any:
            return ops.rms_norm(x, weight)[0]

        return {"built-in": built_in} if backend == "ascend" else {}


class AddRmsNorm(Call):
    name = "add_rms_norm"
    returns = (None, None)

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        dx, dweight = super().expected_grads(douts)
        return [dx, dx, dweight]

    def in_torch(self, *inputs: Any) -> Any:
        x, residual, weight = inputs
        total = x + residual
        return torch_rms_norm(total, weight, **self.options), total


def rms_norm_call(
    shape: Sequence[int], dtype: str, residual: bool = False, weight_dtype: str | None = None
) -> Call:
    inputs: list[Array | None] = [normal(shape, dtype, seed) for seed in range(1 + residual)]
    inputs.append(normal(shape[-1:], weight_dtype or dtype, 3))
    return (AddRmsNorm if residual else RmsNorm)(inputs, {"eps": 1e-2})


def _random(random: Random) -> Call:
    residual, weight_dtype = random.choice([False, True]), random.choice([None, "float32"])
    return rms_norm_call(random_shape(random), random.choice(DTYPES), residual, weight_dtype)


def _row(row: Row) -> Call:
    return rms_norm_call([1, row.tokens, MODELS[row.model].hidden], row.dtype, row.operator == "add_rms_norm")


def _launches(kernel: str, x: Tensor) -> list[Launch]:
    return [Launch(kernel, [*[x] * ACTIVATIONS[kernel], Tensor(x.shape[-1:], x.dtype)], [1e-6])]


# The inputs before the weight.
ACTIVATIONS = {"rms_norm": 1, "rms_norm_grad": 2, "add_rms_norm": 2, "add_rms_norm_grad": 4}

_PEERS = ("stream", "unfused", "built-in", "torch", "compile")
_DEFAULT_ROWS = {
    ("rms_norm", "float32", True),
    ("rms_norm", "bfloat16", True),
    ("add_rms_norm", "float32", True),
}

SPEC = Spec(
    kernels={
        "rms_norm": Kernel(rms_norm),
        "rms_norm_grad": Kernel(rms_norm_grad, summed=(1,)),
        "add_rms_norm": Kernel(add_rms_norm),
        "add_rms_norm_grad": Kernel(add_rms_norm_grad, summed=(1,)),
    },
    samples=lambda d: [
        rms_norm_call([67, 1001], d),
        rms_norm_call([67, 92], d, residual=True, weight_dtype="float32"),
    ],
    small={
        "rms_norm": lambda d, n: rms_norm_call([2, n, 92], d),
        "add_rms_norm": lambda d, n: rms_norm_call([n, 92], d, residual=True, weight_dtype="float32"),
    },
    unusual=lambda: [rms_norm_call([5], "float32")],
    large={
        "rms_norm": lambda d, n: rms_norm_call([n, 6001], d),
        "add_rms_norm": lambda d, n: rms_norm_call([n, 4099], d, residual=True),
    },
    random=_random,
    streams=True,
    rows=[
        Row(
            _row, name, dtype=dtype, backward=both, peers=_PEERS, default=(name, dtype, both) in _DEFAULT_ROWS
        )
        for name in ("rms_norm", "add_rms_norm")
        for dtype in DTYPES
        for both in (False, True)
    ],
    targets=[Target("RMSNorm over torch.compile", 1, "compile")],
    profiled={kernel: Profiled(partial(_launches, kernel)) for kernel in ACTIVATIONS},
    modelled=lambda model, tokens: [Modelled(kernel, (1, tokens, model.hidden)) for kernel in ACTIVATIONS],
)
