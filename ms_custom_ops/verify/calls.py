"""Calls of the public functions on seeded data, with their float64 results and gradients."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from ..ops.linear_swiglu import linear_swiglu
from ..ops.rms_norm import add_rms_norm, rms_norm
from ..ops.rope import LAYOUTS, rope, rope_qk
from ..ops.swiglu import swiglu, swiglu_packed
from ..ops.swiglu_quant import swiglu_quant
from . import float64, gradients
from .float64 import Array, Expected

DTYPES = ("float32", "float16", "bfloat16")


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    inputs: list[Array | None]  # the positional arguments
    options: dict[str, Any]
    attrs: tuple[Any, ...]  # the options as the kernel takes them

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def kernel_inputs(self) -> list[Array]:
        absent = {"rope": "int32", "rope_qk": "int32", "swiglu_quant": "float32"}.get(self.name)
        return [
            np.zeros(1, absent or np.asarray(self.inputs[0]).dtype) if x is None else x for x in self.inputs
        ]

    @property
    def float_inputs(self) -> tuple[int, ...]:
        return tuple(i for i, x in enumerate(self.inputs) if x is not None and x.dtype.kind != "i")

    def tensors(self) -> list[Tensor | None]:
        return [None if x is None else Tensor(x) for x in self.inputs]

    def expected(self) -> list[Expected]:
        return float64.expected(self.name, self.kernel_inputs, self.attrs)

    def expected_grads(self, douts: Sequence[Array]) -> list[Expected]:
        """One for each of `float_inputs`."""
        grads = gradients.expected(self.name, douts, self.kernel_inputs, self.attrs)
        return [grads[i] for i in self.float_inputs]

    def gradient_launch(self, douts: list[Array]) -> tuple[str, list[Array], tuple[Any, ...]]:
        """The name, inputs and attributes of the kernel that the bprop launches."""
        if self.name.startswith("rope"):
            return self.name, douts + self.kernel_inputs[len(douts) :], (*self.attrs[:3], True)
        return f"{self.name}_grad", douts + self.kernel_inputs, self.attrs

    def douts(self) -> list[Array]:
        dtype = self.kernel_inputs[0].dtype.name
        return [normal(y.value.shape, dtype, seed=90 + i) for i, y in enumerate(self.expected())]


class Forward(nn.Cell):
    """The call as a cell."""

    def __init__(self, call: Call, backend: str | None) -> None:
        super().__init__()
        self.function, self.options = call.function, {**call.options, "backend": backend}

    def construct(self, *inputs: Any) -> Any:
        return self.function(*inputs, **self.options)


class Backward(nn.Cell):
    """(outputs, gradients of the inputs at `positions`), given the outputs' gradients."""

    def __init__(self, forward: nn.Cell, positions: tuple[int, ...]) -> None:
        super().__init__()
        self.forward = forward
        self.differentiate = ms.ops.composite._Grad(get_by_position=True, sens_param=True, get_value=True)
        self.positions = positions

    def construct(self, dout: Any, *inputs: Any) -> Any:
        return self.differentiate(self.forward, None, self.positions)(*inputs, dout)


def as_arrays(result: Any) -> list[Array]:
    """A tensor, or nested tuples of them, as a flat list."""
    if isinstance(result, Tensor):
        return [result.asnumpy()]
    return [array for part in result for array in as_arrays(part)]


def as_dout(douts: Sequence[Array]) -> Any:
    return Tensor(douts[0]) if len(douts) == 1 else tuple(map(Tensor, douts))


def normal(shape: Sequence[int], dtype: str, seed: int, scale: float = 1.0) -> Array:
    values = np.random.default_rng(seed).standard_normal(tuple(shape), np.float32)
    return np.asarray(values * np.float32(scale)).astype(dtype)


def swiglu_call(shape: Sequence[int], dtype: str) -> Call:
    return Call(swiglu, [normal(shape, dtype, 1, 3), normal(shape, dtype, 2)], {}, ())


def swiglu_packed_call(shape: Sequence[int], dtype: str, interleaved: bool = False) -> Call:
    """`shape` is the output's."""
    x = normal([*shape[:-1], 2 * shape[-1]], dtype, 1, 3)
    return Call(swiglu_packed, [x], {"interleaved": interleaved}, (interleaved,))


def rope_call(
    batch: int,
    seq: int,
    heads: Sequence[int],
    head_dim: int,
    dtype: str,
    *,
    layout: str = "BSHD",
    interleaved: bool = False,
    rotary_dim: int | None = None,
    tables: str = "SR",
    positions: str | None = None,
    table_dtype: str = "float32",
    position_dtype: str = "int32",
) -> Call:
    """rope or rope_qk, by the number of `heads`. `tables` and `positions` spell their axes, as in "1SR".

    The tables are random, so that a kernel that takes their halves to be equal fails.
    """
    sizes = {"B": batch, "S": seq, "T": seq, "D": head_dim, "R": rotary_dim or head_dim, "P": seq + 5, "1": 1}
    inputs: list[Array | None] = [
        normal([{**sizes, "H": count}[axis] for axis in layout], dtype, i) for i, count in enumerate(heads)
    ]
    table_shape = [sizes[axis] for axis in ("PR" if positions else tables)]
    inputs += [normal(table_shape, table_dtype, seed) for seed in (3, 4)]
    rows = np.random.default_rng(5).integers(0, sizes["P"], [sizes[axis] for axis in positions or ""])
    inputs.append(rows.astype(position_dtype) if positions else None)
    attrs = (LAYOUTS.index(layout), interleaved, positions is not None, False)
    return Call(
        rope if len(heads) == 1 else rope_qk, inputs, {"layout": layout, "interleaved": interleaved}, attrs
    )


def rms_norm_call(
    shape: Sequence[int], dtype: str, residual: bool = False, weight_dtype: str | None = None
) -> Call:
    inputs: list[Array | None] = [normal(shape, dtype, seed) for seed in range(1 + residual)]
    inputs.append(normal(shape[-1:], weight_dtype or dtype, 3))
    return Call(add_rms_norm if residual else rms_norm, inputs, {"eps": 1e-2}, (1e-2,))


def swiglu_quant_call(shape: Sequence[int], dtype: str, smooth_dtype: str | None = None) -> Call:
    smooth = normal(shape[-1:], smooth_dtype, 3) if smooth_dtype else None
    return Call(swiglu_quant, [*swiglu_call(shape, dtype).inputs, smooth], {}, (smooth is not None,))


def linear_swiglu_call(
    shape: Sequence[int], features: int, dtype: str, biases: tuple[bool, bool] = (False, False)
) -> Call:
    inputs: list[Array | None] = [normal(shape, dtype, 0)]
    inputs += [normal([features, shape[-1]], dtype, seed, max(shape[-1], 1) ** -0.5) for seed in (1, 2)]
    inputs += [normal([features], dtype, 3 + i) if present else None for i, present in enumerate(biases)]
    return Call(linear_swiglu, inputs, {}, biases)
