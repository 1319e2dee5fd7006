"""RMSNorm, alone or after a residual sum, with or without an offset to its weight."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, terms
from . import DTYPES, Call, Kernel, Launch, Modelled, Profiled, Row, Spec, Target, Tensor, normal
from ._llama import MODELS, Model, random_shape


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


def _with_offset(plain: Kernel) -> Kernel:
    def formula(*arguments: Any) -> list[Expected]:
        *activations, weight, eps, offset = arguments
        return plain.formula(*activations, offset + weight, eps)

    return replace(plain, formula=formula)


def _offset_name(kernel: str) -> str:
    return kernel.replace("norm", "norm_offset")


def torch_rms_norm(x: Any, weight: Any, eps: float, offset: float = 0) -> Any:
    import torch

    if not offset:
        return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)
    wide = torch.promote_types(x.dtype, torch.float32)
    return torch.nn.functional.rms_norm(x.to(wide), weight.shape, offset + weight.to(wide), eps).to(x.dtype)


class _Norm(Call):
    def launch(self) -> Launch:
        launch = super().launch()
        return launch._replace(kernel=_offset_name(self.name)) if "offset" in self.options else launch


class RmsNorm(_Norm):
    name = "rms_norm"

    def in_torch(self, *inputs: Any) -> Any:
        return torch_rms_norm(*inputs, **self.options)

    def in_mindspore(self, backend: str) -> dict[str, Callable[..., Any]]:
        from mindspore import ops

        def built_in(x: Any, weight: Any) -> Any:
            return ops.rms_norm(x, weight)[0]

        return {"built-in": built_in} if backend == "ascend" and "offset" not in self.options else {}


class AddRmsNorm(_Norm):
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
    shape: Sequence[int],
    dtype: str,
    residual: bool = False,
    weight_dtype: str | None = None,
    offset: float = 0,
) -> Call:
    inputs: list[Array | None] = [normal(shape, dtype, seed) for seed in range(1 + residual)]
    inputs.append(normal(shape[-1:], weight_dtype or dtype, 3))
    return (AddRmsNorm if residual else RmsNorm)(
        inputs, {"eps": 1e-2} | ({"offset": offset} if offset else {})
    )


def _random(random: Random) -> Call:
    residual, weight_dtype = random.choice([False, True]), random.choice([None, "float32"])
    return rms_norm_call(
        random_shape(random), random.choice(DTYPES), residual, weight_dtype, random.choice([0, 1.0, -0.25])
    )


def _row(row: Row) -> Call:
    hidden = MODELS[row.model].hidden
    width = _HEADS.get(row.form, hidden)
    shape = [1, row.tokens, hidden] if width == hidden else [1, row.tokens, hidden // width, width]
    return rms_norm_call(shape, row.dtype, row.operator == "add_rms_norm", offset=float(row.form == "offset"))


def _launches(kernel: str, x: Tensor, offset: bool = False) -> list[Launch]:
    inputs = [*[x] * ACTIVATIONS[kernel], Tensor(x.shape[-1:], x.dtype)]
    return [Launch(_offset_name(kernel), inputs, [1e-6, 1.0]) if offset else Launch(kernel, inputs, [1e-6])]


class _OfHeads(Modelled):
    def __str__(self) -> str:
        return f"{self.operator}, heads of {self.shape[-1]}"


def _modelled(model: Model, tokens: int) -> Iterator[Modelled]:
    rows = (1, tokens, model.hidden)
    for kernel in ("add_rms_norm", "add_rms_norm_grad"):
        yield Modelled(kernel, rows, share=0.85)
    for kernel, share in {"rms_norm": 0.8, "rms_norm_grad": 0.65}.items():
        yield Modelled(kernel, rows, share=share)
        yield Modelled(_offset_name(kernel), rows)
        for width in _HEADS.values():
            yield _OfHeads(kernel, (1, tokens, model.hidden // width, width), share=share - 0.03)


# The inputs before the weight.
ACTIVATIONS = {"rms_norm": 1, "rms_norm_grad": 2, "add_rms_norm": 2, "add_rms_norm_grad": 4}

_PLAIN = {
    "rms_norm": Kernel(rms_norm),
    "rms_norm_grad": Kernel(rms_norm_grad, summed=(1,)),
    "add_rms_norm": Kernel(add_rms_norm),
    "add_rms_norm_grad": Kernel(add_rms_norm_grad, summed=(1,)),
}
_HEADS = {"head64": 64, "head128": 128}  # forms of bench's rows: the norm of q and k
_PEERS = ("stream", "unfused", "built-in", "torch", "compile")
_DEFAULT_ROWS = {  # forward plus backward
    ("rms_norm", "", "float32"),
    ("rms_norm", "", "bfloat16"),
    ("rms_norm", "offset", "bfloat16"),
    ("rms_norm", "head128", "bfloat16"),
    ("add_rms_norm", "", "float32"),
}

SPEC = Spec(
    kernels=_PLAIN | {_offset_name(name): _with_offset(kernel) for name, kernel in _PLAIN.items()},
    samples=lambda d: [
        rms_norm_call([67, 1001], d),
        rms_norm_call([67, 92], d, residual=True, weight_dtype="float32"),
        rms_norm_call([1301, 128], d, offset=1.0),
        rms_norm_call([67, 92], d, residual=True, offset=1.0),
    ],
    small={
        "rms_norm": lambda d, n: rms_norm_call([2, n, 92], d),
        "add_rms_norm": lambda d, n: rms_norm_call([n, 92], d, residual=True, weight_dtype="float32"),
        "rms_norm_offset": lambda d, n: rms_norm_call([n, 3, 64], d, offset=1.0),
        "add_rms_norm_offset": lambda d, n: rms_norm_call([n, 92], d, residual=True, offset=-0.25),
    },
    unusual=lambda: [rms_norm_call([5], "float32")],
    large={
        "rms_norm": lambda d, n: rms_norm_call([n, 6001], d),
        "add_rms_norm": lambda d, n: rms_norm_call([n, 4099], d, residual=True),
        "rms_norm_offset": lambda d, n: rms_norm_call([n, 32, 128], d, offset=1.0),
        "add_rms_norm_offset": lambda d, n: rms_norm_call([n, 4096], d, residual=True, offset=1.0),
    },
    random=_random,
    streams=True,
    rows=[
        Row(
            _row,
            name,
            dtype=dtype,
            backward=both,
            form=form,
            peers=_PEERS,
            default=both and (name, form, dtype) in _DEFAULT_ROWS,
        )
        for name, forms in {"rms_norm": ("", "offset", *_HEADS), "add_rms_norm": ("", "offset")}.items()
        for form in forms
        for dtype in DTYPES
        for both in (False, True)
    ],
    targets=[
        Target("RMSNorm over torch.compile", 1, "compile"),
        Target(
            "RMSNorm with an offset over torch.compile",
            1.25,
            "compile",
            lambda row: row.form == "offset" and row.backward,
        ),
        Target(
            "16-bit RMSNorm's share of streaming", 0.7, "stream", lambda row: row.dtype != "float32", "kernel"
        ),
    ],
    profiled={
        _offset_name(kernel) if offset else kernel: Profiled(partial(_launches, kernel, offset=offset))
        for kernel in ACTIVATIONS
        for offset in (False, True)
    },
    modelled=_modelled,
)
