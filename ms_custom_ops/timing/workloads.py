"""The launches that each name of `ms-custom-ops profile` stands for."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ms_custom_ops.timing.native import Call, Tensor

MOST_ELEMENTS = 2**32
LAYOUTS = ("BSHD", "BHSD", "SBHD", "THD")  # in the order of tiling/rope_shape.h


@dataclass(frozen=True)
class Workload:
    """An operator and its first input. The other fields apply to some operators only; see OPTIONS."""

    operator: str
    shape: tuple[int, ...]
    dtype: str = "float16"
    interleaved: bool = False
    layout: str = "BSHD"
    kv_heads: int | None = None
    rotary_dim: int | None = None
    positions: bool = False
    features: int | None = None
    bypass_l2: bool = False
    scalar: bool = False
    warm_l2: bool = False

    @property
    def x(self) -> Tensor:
        return Tensor(self.shape, self.dtype)

    def calls(self) -> list[Call]:
        if self.operator not in OPERATORS:
            raise ValueError(
                f"there is no operator '{self.operator}' to profile, only {', '.join(OPERATORS)}"
            )
        if not self.shape or min(self.shape) < 1:
            raise ValueError(f"the shape is {list(self.shape)}, but needs lengths of 1 or more")
        if math.prod(self.shape) > MOST_ELEMENTS:
            raise ValueError(
                f"the shape {list(self.shape)} is too large to trace: over {MOST_ELEMENTS} elements"
            )
        for option, takers in OPTIONS.items():
            if getattr(self, option) != getattr(Workload, option) and not re.fullmatch(takers, self.operator):
                raise ValueError(f"--{option.replace('_', '-')} does not apply to {self.operator}")
        return OPERATORS[self.operator](self)


def _packed_grad(w: Workload) -> list[Call]:
    dy = Tensor((*w.shape[:-1], w.shape[-1] // 2), w.dtype)
    return [Call(w.operator, [dy, w.x], [w.interleaved])]


def _rope(w: Workload) -> list[Call]:
    if len(w.shape) != len(w.layout):
        raise ValueError(f"the shape is {list(w.shape)}, but layout {w.layout} has {len(w.layout)} axes")
    name = w.operator.removesuffix("_grad")
    tensors = [w.x]
    if name == "rope_qk":
        k = [
            w.kv_heads or length if axis == "H" else length
            for axis, length in zip(w.layout, w.shape, strict=True)
        ]
        tensors.append(Tensor(tuple(k), w.dtype))
    tokens = w.shape[w.layout.replace("T", "S").index("S")]
    table = Tensor((tokens, w.rotary_dim or w.shape[-1]), "float32")  # as RotaryEmbedding keeps them
    rows = np.arange(tokens if w.positions else 1, dtype=np.int32)
    attrs = [LAYOUTS.index(w.layout), w.interleaved, w.positions, name != w.operator]
    return [Call(name, [*tensors, table, table, Tensor(rows.shape, "int32", rows)], attrs)]


def _norm(activations: int) -> Callable[[Workload], list[Call]]:
    return lambda w: [Call(w.operator, [*[w.x] * activations, Tensor(w.shape[-1:], w.dtype)], [1e-6])]


def _linear(w: Workload) -> list[Call]:
    if w.features is None:
        raise ValueError("linear_swiglu needs --features, the number of rows in each weight")
    weight, absent = Tensor((w.features, w.shape[-1]), w.dtype), Tensor((1,), w.dtype)
    return [Call(w.operator, [w.x, weight, weight, absent, absent], [False, False])]


OPERATORS: dict[str, Callable[[Workload], list[Call]]] = {
    "swiglu": lambda w: [Call(w.operator, [w.x] * 2)],
    "swiglu_grad": lambda w: [Call(w.operator, [w.x] * 3)],
    "swiglu_packed": lambda w: [Call(w.operator, [w.x], [w.interleaved])],
    "swiglu_packed_grad": _packed_grad,
    "swiglu_unfused": lambda w: [Call("sigmoid", [w.x]), *[Call("multiply", [w.x] * 2)] * 2],
    "swiglu_quant": lambda w: [Call(w.operator, [w.x, w.x, Tensor((1,), w.dtype)], [False])],
    "linear_swiglu": _linear,
    **dict.fromkeys(["rope", "rope_grad", "rope_qk", "rope_qk_grad"], _rope),
    "rms_norm": _norm(1),
    "rms_norm_grad": _norm(2),
    "add_rms_norm": _norm(2),
    "add_rms_norm_grad": _norm(4),
    "add": lambda w: [Call(w.operator, [w.x] * 2, [w.bypass_l2, w.scalar])],
}

# The operators that take each option.
OPTIONS = {
    "interleaved": "rope.*|swiglu_packed.*",
    "layout": "rope.*",
    "kv_heads": "rope_qk.*",
    "rotary_dim": "rope.*",
    "positions": "rope.*",
    "features": "linear_swiglu",
    "bypass_l2": "add",
    "scalar": "add",
    "warm_l2": "swiglu_unfused",
}
