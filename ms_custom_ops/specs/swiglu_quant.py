"""SwiGLU, quantised to INT8 row by row."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, terms
from . import DTYPES, Call, Kernel, Launch, Modelled, Profiled, Row, Spec, Target, Tensor, normal
from ._llama import MODELS, random_shape
from .swiglu import swiglu, swiglu_call, torch_swiglu


def swiglu_quant(gate: Array, up: Array, smooth: Array, smoothed: bool) -> list[Expected]:
    y = swiglu(gate, up)[0].value * (smooth if smoothed else 1)
    scale = np.abs(y).max(-1, initial=0) / 127
    steps = np.nan_to_num(y / scale[..., None]) * np.isfinite(scale[..., None])
    return [Expected(steps, 0.5 + 2 * RELATIVE * np.abs(steps)), terms(scale)]


class SwigluQuant(Call):
    name = "swiglu_quant"
    returns = ("int8", "float32")
    differentiable = False

    def launch(self) -> Launch:
        return Launch(self.name, self.filled("float32"), (self.inputs[-1] is not None,))

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        gate, up, smooth = inputs
        wide = torch.promote_types(gate.dtype, torch.float32)
        y = torch_swiglu(gate.to(wide), up.to(wide))
        y = y if smooth is None else y * smooth
        scale = y.abs().amax(-1) / 127
        return (y / scale[..., None]).round().to(torch.int8), scale


def swiglu_quant_call(shape: Sequence[int], dtype: str, smooth_dtype: str | None = None) -> Call:
    smooth = normal(shape[-1:], smooth_dtype, 3) if smooth_dtype else None
    return SwigluQuant([*swiglu_call(shape, dtype).inputs, smooth])


def _random(random: Random) -> Call:
    dtype = random.choice(DTYPES)
    return swiglu_quant_call(random_shape(random), dtype, random.choice([None, "float32", dtype]))


def _row(row: Row) -> Call:
    return swiglu_quant_call([1, row.tokens, MODELS[row.model].features], row.dtype)


SPEC = Spec(
    kernels={"swiglu_quant": Kernel(swiglu_quant)},
    samples=lambda d: [swiglu_quant_call([19, 1001], d, "float32")],
    small={"swiglu_quant": lambda d, n: swiglu_quant_call([2, n, 92], d, d)},
    large={"swiglu_quant": lambda d, n: swiglu_quant_call([n, 4099], d)},
    random=_random,
    rows=[
        Row(_row, "swiglu_quant", dtype=d, peers=("unfused", "torch", "compile"), default=d == "float16")
        for d in DTYPES
    ],
    targets=[Target("swiglu_quant over torch.compile", 1.5, "compile")],
    profiled={
        "swiglu_quant": Profiled(lambda x: [Launch("swiglu_quant", [x, x, Tensor((1,), x.dtype)], [False])])
    },
    modelled=lambda model, tokens: [Modelled("swiglu_quant", (1, tokens, model.features))],
)
