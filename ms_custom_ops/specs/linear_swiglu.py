"""The gated projection of a LLaMA MLP in one operator."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, widened
from . import DTYPES, Call, Kernel, Launch, Option, Profiled, Row, Spec, Target, Tensor, normal
from ._llama import MODELS, random_length
from .swiglu import swiglu, swiglu_grad, torch_swiglu


def _projections(
    x: Array, w_gate: Array, w_up: Array, b_gate: Array, b_up: Array, gate_bias: bool, up_bias: bool
) -> list[Expected]:
    def project(weight: Array, bias: Array | float) -> Expected:
        return Expected(x @ weight.T + bias, RELATIVE * (np.abs(x) @ np.abs(weight.T) + np.abs(bias)))

    return [project(w_gate, b_gate if gate_bias else 0), project(w_up, b_up if up_bias else 0)]


def linear_swiglu(*args: Any) -> list[Expected]:
    gate, up = _projections(*args)
    (y,) = swiglu(gate.value, up.value)
    dgate, dup = swiglu_grad(np.ones_like(y.value), gate.value, up.value)
    # The projections' errors reach y through its slopes, and its curvature where a slope is 0.
    slope = np.abs(dgate.value) + gate.bound * np.abs(up.value)
    return [Expected(y.value, y.bound + slope * gate.bound + np.abs(dup.value) * up.bound)]


class LinearSwiglu(Call):
    name = "linear_swiglu"
    rounds_products = True  # in the backward pass

    def launch(self) -> Launch:
        inputs = self.filled(self.dtype)
        kernel = self.name if inputs[1].dtype == inputs[0].dtype else "linear_swiglu_mixed"
        return Launch(kernel, inputs, [bias is not None for bias in self.inputs[3:]])

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> None:
        return None

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        _, inputs, attrs = self.launch()
        dy, x, w_gate, w_up, b_gate, b_up = widened([*douts, *inputs])
        count = np.prod(x.shape[:-1], dtype=int)
        flat, dy = x.reshape(count, x.shape[-1]), dy.reshape(count, len(w_gate))
        gate, up = _projections(flat, w_gate, w_up, b_gate, b_up, *attrs)
        dgate, dup = swiglu_grad(dy, gate.value, up.value)
        # silu's slope is at most 1.1 and its curvature at most 0.5; they carry the projections' errors.
        gate_error = dgate.bound + np.abs(dy) * (0.5 * np.abs(up.value) * gate.bound + 1.1 * up.bound)
        up_error = dup.bound + np.abs(dy) * 1.1 * gate.bound
        both = np.hstack([dgate.value, dup.value])
        error = np.hstack([gate_error, up_error]) + RELATIVE * np.abs(both)

        weights = np.vstack([w_gate, w_up])
        dx = Expected((both @ weights).reshape(x.shape), (error @ np.abs(weights)).reshape(x.shape))
        sides = list(zip(np.hsplit(both, 2), np.hsplit(error, 2), strict=True))
        dweights = [Expected(value.T @ flat, bound.T @ np.abs(flat)) for value, bound in sides]
        grads = [dx, *dweights, *[Expected(value.sum(0), bound.sum(0)) for value, bound in sides]]
        return [grads[i] for i in self.float_inputs]

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        x, w_gate, w_up, b_gate, b_up = inputs
        linear = torch.nn.functional.linear
        return torch_swiglu(linear(x, w_gate, b_gate), linear(x, w_up, b_up))

    def in_mindspore(self, backend: str) -> dict[str, Callable[..., Any]]:
        from mindspore import ops

        from ..ops.swiglu import swiglu as fused

        def two_dense(x: Any, w_gate: Any, w_up: Any, _b_gate: None, _b_up: None) -> Any:
            return fused(ops.dense(x, w_gate), ops.dense(x, w_up), backend=backend)

        return {"unfused": two_dense}

    def in_blas(self) -> Callable[[], object]:
        x, *weights = self.launch().inputs[:3]
        rows = x.reshape(-1, x.shape[-1])
        product = np.empty((len(rows), len(weights[0])), x.dtype)
        return lambda: [np.matmul(rows, weight.T, out=product) for weight in weights]


def linear_swiglu_call(
    shape: Sequence[int],
    features: int,
    dtype: str,
    biases: tuple[bool, bool] = (False, False),
    stored: str | None = None,
) -> Call:
    inputs: list[Array | None] = [normal(shape, dtype, 0)]
    inputs += [
        normal([features, shape[-1]], stored or dtype, seed, max(shape[-1], 1) ** -0.5) for seed in (1, 2)
    ]
    inputs += [normal([features], dtype, 3 + i) if present else None for i, present in enumerate(biases)]
    return LinearSwiglu(inputs)


def _random(random: Random) -> Call:
    shape = random_length(random, 20, 65, 300), random_length(random, 40, 531)
    biases = random.choice([False, True]), random.choice([False, True])
    dtype = random.choice(DTYPES)
    stored = random.choice(DTYPES) if dtype == "float32" else dtype
    return linear_swiglu_call(shape, random_length(random, 40, 203), dtype, biases, stored)


def _row(row: Row) -> Call:
    model = MODELS[row.model]
    return linear_swiglu_call([1, row.tokens, model.hidden], model.features, row.dtype)


def _launches(x: Tensor, features: int | None) -> list[Launch]:
    if features is None:
        raise ValueError("linear_swiglu needs --features, the number of rows in each weight")
    weight, absent = Tensor((features, x.shape[-1]), x.dtype), Tensor((1,), x.dtype)
    return [Launch("linear_swiglu", [x, weight, weight, absent, absent], [False, False])]


_PEERS = ("unfused", "torch", "blas")  # torch.compile would call the same matmuls

SPEC = Spec(
    kernels=dict.fromkeys(["linear_swiglu", "linear_swiglu_mixed"], Kernel(linear_swiglu, summed=(0,))),
    samples=lambda d: [linear_swiglu_call([19, 92], 73, d, (True, True))],
    small={
        "linear_swiglu": lambda d, n: linear_swiglu_call([2, n, 40], 23, d),
        "linear_swiglu_biases": lambda d, n: linear_swiglu_call([n, 40], 23, d, biases=(True, True)),
    },
    unusual=lambda: [
        linear_swiglu_call([9], 5, "float32", biases=(False, True)),
        linear_swiglu_call([1, 40], 203, "float32", biases=(True, False), stored="bfloat16"),
    ],
    large={"linear_swiglu": lambda d, n: linear_swiglu_call([n, 530], 400, d)},
    random=_random,
    rows=[
        Row(_row, "linear_swiglu", tokens=1, peers=_PEERS, default=True),
        Row(_row, "linear_swiglu", tokens=128, peers=_PEERS, default=True),
        Row(_row, "linear_swiglu", tokens=2048, peers=_PEERS, studies=("memory",)),
        Row(_row, "linear_swiglu", tokens=128, backward=True, peers=_PEERS[:2]),
    ],
    targets=[Target("linear_swiglu over two Dense and swiglu, fwd", 1, "unfused", lambda r: not r.backward)],
    memory_targets=[Target("linear_swiglu's memory over unfused, fwd", 0.5, "unfused")],
    profiled={
        "linear_swiglu": Profiled(
            _launches,
            [Option("features", "rows of each weight", None)],
            example="--shape 2,50,8,128 --features 300",
            cube=True,
        )
    },
)
