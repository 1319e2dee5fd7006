"""The CPU kernels' matrix products."""

import math
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, widened
from . import DTYPES, Call, Kernel, Launch, Row, Spec, normal
from ._llama import MODELS, random_length


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def matmul(a: Array, b: Array, a_transposed: bool, b_transposed: bool) -> list[Expected]:
    a, b = _rows(a).T if a_transposed else a, b.T if b_transposed else _rows(b)
    return [Expected(a @ b, RELATIVE * (np.abs(a) @ np.abs(b)))]


def linear(
    x: Array, weight: Array, bias: Array, addend: Array, scale: float, has_bias: bool, has_addend: bool
) -> list[Expected]:
    (product,) = matmul(x * scale, weight, False, True)
    terms = [term for term, present in ((bias, has_bias), (addend, has_addend)) if present]
    return [Expected(product.value + sum(terms), product.bound + RELATIVE * sum(map(np.abs, terms)))]


class Matmul(Call):
    name = "matmul"

    @property
    def function(self) -> Callable[..., Any]:
        from ..ops.matmul import matmul

        return matmul

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> None:
        return None

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        (dy, a, b), (flip_a, flip_b) = widened([*douts, *self.launch().inputs]), self.options.values()
        da = matmul(b, dy, flip_b, True) if flip_a else matmul(dy, b, False, not flip_b)
        db = matmul(dy, a, True, flip_a) if flip_b else matmul(a, dy, not flip_a, False)
        return da + db

    def in_torch(self, *inputs: Any) -> Any:
        a, b = (x.T if flip else x for x, flip in zip(inputs, self.options.values(), strict=True))
        return a @ b


class Linear(Call):
    name = "linear"
    rounds_products = True

    @property
    def function(self) -> Callable[..., Any]:
        from ..ops.matmul import linear

        return linear

    def launch(self) -> Launch:
        present = [term is not None for term in self.inputs[2:]]
        return Launch(self.name, self.filled(self.dtype), [self.options["scale"], *present])

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> None:
        return None

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        dy, x, weight = widened([*douts, *self.launch().inputs[:2]])
        scaled = dy * self.options["scale"]
        dbias = Expected(_rows(dy).sum(0), RELATIVE * np.abs(_rows(dy)).sum(0))
        grads = [
            *matmul(scaled, weight, False, False),
            *matmul(scaled, x, True, False),
            dbias,
            Expected(dy, 0 * dy),
        ]
        return [grads[i] for i in self.float_inputs]

    def in_torch(self, *inputs: Any) -> Any:
        x, weight, *terms = inputs
        return self.options["scale"] * x @ weight.T + sum(term for term in terms if term is not None)


def linear_call(
    rows: int, columns: int, depth: int, dtype: str, stored: str, terms: tuple[bool, bool] = (True, True)
) -> Call:
    """`stored` is the weight's dtype, and `terms` says whether there is a bias, and an addend."""
    x, weight = normal([rows, depth], dtype, 0), normal([columns, depth], stored, 1, max(depth, 1) ** -0.5)
    bias = normal([columns], dtype, 2) if terms[0] else None
    addend = normal([rows, columns], dtype, 3) if terms[1] else None
    return Linear([x, weight, bias, addend], {"scale": 2.0})


def matmul_call(
    rows: int, columns: int, depth: int, dtype: str, flip_a: bool = False, flip_b: bool = True
) -> Call:
    a = normal([depth, rows] if flip_a else [rows, depth], dtype, 0)
    b = normal([columns, depth] if flip_b else [depth, columns], dtype, 1, max(depth, 1) ** -0.5)
    return Matmul([a, b], {"a_transposed": flip_a, "b_transposed": flip_b})


def _random(random: Random) -> Call:
    rows, columns, depth = (random_length(random, 40, 1, 97, 289, 800) for _ in range(3))
    flip_a, flip_b = (random.choice([False, True]) for _ in range(2))
    if random.choice([False, True]):
        return linear_call(
            rows, columns, depth, random.choice(DTYPES), random.choice(DTYPES), (flip_a, flip_b)
        )
    return matmul_call(rows, columns, depth, random.choice(DTYPES), flip_a, flip_b)


def _row(row: Row) -> Call:
    model = MODELS[row.model]
    return matmul_call(row.tokens, model.hidden, model.hidden, row.dtype)


SPEC = Spec(
    kernels={"matmul": Kernel(matmul, summed=(0,)), "linear": Kernel(linear, summed=(0,))},
    samples=lambda d: [matmul_call(67, 301, 333, d), linear_call(67, 301, 333, d, d)],
    small={"matmul": lambda d, n: matmul_call(n, 23, 40, d)},
    unusual=lambda: [
        matmul_call(5, 3, 7, "float32", True, False),
        linear_call(1, 203, 75, "float32", "bfloat16"),
        linear_call(30, 23, 40, "float32", "float16", (False, True)),
        Matmul(
            [normal(shape, "float32", 0) for shape in ([2, 3, 7], [4, 7])],
            {"a_transposed": False, "b_transposed": True},
        ),
    ],
    large={"matmul": lambda d, n: matmul_call(n, 400, 530, d)},
    random=_random,
    rows=[
        Row(_row, "matmul", tokens=tokens, backward=tokens > 1, peers=("unfused", "torch"))
        for tokens in (1, 128, 2048)
    ],
)
