"""AdamW's kernels: the sum of squares of a list of tensors, and the step."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, terms
from . import DTYPES, Call, Kernel, Launch, Modelled, Profiled, Spec, Tensor, expected, normal
from ._llama import random_length

Shapes = Sequence[Sequence[int]]


def sum_of_squares(*arguments: Any) -> list[Expected]:
    return [terms(np.asarray(sum((x * x).sum() for x in arguments[:-1])))]


def _lists(tensors: Sequence[Any]) -> list[Sequence[Any]]:
    """The weights, the gradients and the two moments."""
    count = len(tensors) // 4
    return [tensors[start : start + count] for start in range(0, len(tensors), count)]


def adam_w(squares: Array, step: Array, rate: Array, decay: Array, *rest: Any) -> list[Expected]:
    *tensors, _count, gain1, gain2, eps, max_norm, advance = rest
    weights, gradients, moment1, moment2 = _lists(tensors)
    norm, rate, decay = np.sqrt(squares.reshape(())), rate.reshape(()), decay.reshape(())
    outputs = [terms(norm), Expected(step + (advance and np.isfinite(norm)), np.zeros(step.shape))]
    if not np.isfinite(norm):
        return outputs + [Expected(x, np.zeros(x.shape)) for x in (*weights, *moment1, *moment2)]
    clip = min(1, max_norm / (norm + 1e-6)) if max_norm else 1
    correction1, correction2 = (1 - (1 - gain) ** (step.item() + 1) for gain in (gain1, gain2))
    updated = []
    for w, gradient, old_m, old_v in zip(weights, gradients, moment1, moment2, strict=True):
        m = terms(old_m - gain1 * old_m, gain1 * clip * gradient)
        v = terms(old_v - gain2 * old_v, gain2 * (clip * gradient) ** 2)
        factor = rate / correction1 / (np.sqrt(v.value / correction2) + eps)
        bound = np.maximum(RELATIVE * np.abs(w), factor * m.bound)
        updated.append((Expected(w - rate * decay * w - factor * m.value, bound), m, v))
    return outputs + [each for kind in zip(*updated, strict=True) for each in kind]


def mixed_adam_w(*arguments: Any) -> list[Expected]:
    """It is not told the weights' dtype, so it takes a master that any dtype would round to its weight."""
    count = arguments[-6]
    scalars, weights, others = arguments[:4], arguments[4 : 4 + count], arguments[4 + count : 4 + 4 * count]
    masters = arguments[4 + 4 * count : -6]
    if not np.isfinite(scalars[0]).all():
        return adam_w(*scalars, *weights, *others, *arguments[-6:]) + [
            Expected(x, np.zeros(x.shape)) for x in masters
        ]
    starts = [
        np.where(np.any([x.astype(np.float32).astype(d).astype(np.float64) == w for d in DTYPES], 0), x, w)
        for w, x in zip(weights, masters, strict=True)
    ]
    results = adam_w(*scalars, *starts, *others, *arguments[-6:])
    return results + results[2 : 2 + count]


class SumOfSquares(Call):
    name = "sum_of_squares"
    returns = ("float32",)
    differentiable = False

    @property
    def function(self) -> Callable[..., Any]:
        from ..ops.adam_w import sum_of_squares

        def of_arguments(*tensors: Any, backend: str | None = None) -> Any:
            return sum_of_squares(tensors, backend)

        return of_arguments

    def launch(self) -> Launch:
        return Launch(self.name, self.inputs, (len(self.inputs),))

    def in_torch(self, *inputs: Any) -> Any:
        return sum(x.square().sum() for x in inputs)


class AdamWStep(Call):
    """Both kernels, on the four lists. Gives the norm, the step count, the weights and the moments."""

    name = "apply_adam_w"
    differentiable = False
    RATE, DECAY, EPS = 0.125, 0.25, 1e-3
    LISTS = 4

    def _gradients(self) -> Sequence[Any]:
        count = len(self.inputs) // self.LISTS
        return self.inputs[count : 2 * count]

    @property
    def function(self) -> Callable[..., Any]:
        from mindspore import Parameter
        from mindspore import Tensor as MindSporeTensor

        from ..ops.adam_w import adam_w, sum_of_squares

        _, inputs, (count, *constants, advance) = self.launch()
        rates, options = tuple(map(MindSporeTensor, inputs[2:4])), tuple(constants)
        steps_taken = Parameter(MindSporeTensor(inputs[1].copy()))

        def step(*tensors: Any, backend: str | None = None, **_settings: Any) -> Any:
            weights, gradients = tensors[:count], tensors[count : 2 * count]
            moment1, moment2 = tensors[2 * count : 3 * count], tensors[3 * count : 4 * count]
            masters = tensors[4 * count :]
            scalars = (sum_of_squares(gradients, backend), steps_taken, *rates)
            norm = adam_w(scalars, weights, gradients, moment1, moment2, masters, options, advance, backend)
            return (norm, steps_taken, *weights, *moment1, *moment2, *masters)

        return step

    def launch(self) -> Launch:
        gradients, (beta1, beta2) = self._gradients(), self.options["betas"]
        squares = expected("sum_of_squares", gradients, [len(gradients)])[0].value
        scalars = [squares, [self.options["steps_taken"]], self.RATE, self.DECAY]
        arrays = [np.array(x, np.int32 if isinstance(x, list) else np.float32) for x in scalars]
        attrs = (len(gradients), 1 - beta1, 1 - beta2, self.EPS, self.options["max_grad_norm"], True)
        return Launch(self.name, [*arrays, *self.inputs], attrs)

    def expected(self) -> list[Expected]:
        _, inputs, attrs = self.launch()
        gradients = self._gradients()
        unrounded = expected("sum_of_squares", gradients, [len(gradients)])[0].value
        return expected(self.name, [unrounded, *inputs[1:]], attrs)

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        weights, gradients, moment1, moment2 = _lists([x.detach().clone() for x in inputs])
        optimizer = torch.optim.AdamW(weights, self.RATE, self.options["betas"], self.EPS, self.DECAY)
        step = self.options["steps_taken"]
        for w, gradient, m, v in zip(weights, gradients, moment1, moment2, strict=True):
            w.grad = gradient
            optimizer.state[w] = {"step": torch.tensor(float(step)), "exp_avg": m, "exp_avg_sq": v}
        norm = torch.nn.utils.clip_grad_norm_(weights, self.options["max_grad_norm"] or np.inf)
        optimizer.step()
        return norm, optimizer.state[weights[0]]["step"].int().reshape(1), *weights, *moment1, *moment2


class MixedAdamWStep(AdamWStep):
    """With a fifth list, the masters, which it gives last."""

    name = "apply_mixed_adam_w"
    LISTS = 5

    def in_torch(self, *inputs: Any) -> Any:
        count = len(inputs) // 5
        weights, masters = inputs[:count], inputs[4 * count :]
        starts = [x.where((x - w).abs() < 1, w) for w, x in zip(weights, masters, strict=True)]
        results = super().in_torch(*starts, *inputs[count : 4 * count])
        return *results, *results[2 : 2 + count]


def squares_call(shapes: Shapes, dtype: str) -> Call:
    return SumOfSquares([normal(shape, dtype, seed) for seed, shape in enumerate(shapes)])


def adam_w_call(
    shapes: Shapes,
    dtype: str,
    gradient_dtype: str | None = None,
    *,
    betas: tuple[float, float] = (0.9, 0.999),
    steps_taken: int = 6,
    max_grad_norm: float = 1.5,
    mixed: bool = False,
) -> Call:
    dtypes = [dtype, gradient_dtype or dtype, "float32", "float32"]
    weights, gradients, moment1, roots = (
        [normal(shape, each, 4 * i + kind) for i, shape in enumerate(shapes)]
        for kind, each in enumerate(dtypes)
    )
    options = {"betas": betas, "steps_taken": steps_taken, "max_grad_norm": max_grad_norm}
    inputs: list[Array | None] = [*weights, *gradients, *moment1, *(np.asarray(x * x) for x in roots)]
    if not mixed:
        return AdamWStep(inputs, options)
    # Each weight is the rounding of these draws. A third of the masters are then moved far from it.
    draws = [normal(shape, "float32", 4 * i) for i, shape in enumerate(shapes)]
    masters = [np.where(m > 0.43, x + np.float32(8), x) for x, m in zip(draws, moment1, strict=True)]
    return MixedAdamWStep([*inputs, *masters], options)


def _random(random: Random) -> Call:
    shapes = [[random_length(random, 70, 128, 4099, 33000)] for _ in range(random.randint(1, 4))]
    dtype = random.choice(DTYPES)
    if random.choice([False, True]):
        return squares_call(shapes, dtype)
    return adam_w_call(
        shapes,
        dtype,
        random.choice(["float32", dtype]),
        betas=random.choice([(0.9, 0.999), (0.0, 0.0), (0.95, 0.99999)]),
        steps_taken=random.choice([0, 1, 299, 2**24 + 1]),
        max_grad_norm=random.choice([0.0, 0.5, 1e4]),
        mixed=random.choice([False, True]),
    )


def _four(x: Tensor) -> list[Tensor]:
    """`profile` takes a shape for a list of four such tensors."""
    return [x] * 4


def _step_launches(x: Tensor, mixed: bool) -> list[Launch]:
    scalars = [Tensor((1,), d, np.ones(1, d)) for d in ("float32", "int32", "float32", "float32")]
    moments = _four(Tensor(x.shape, "float32"))
    tensors = [*scalars, *_four(x), *_four(x), *moments * (2 + mixed)]
    return [
        Launch("apply_mixed_adam_w" if mixed else "apply_adam_w", tensors, [4, 0.1, 0.001, 1e-8, 1, True])
    ]


SPEC = Spec(
    kernels={
        "sum_of_squares": Kernel(sum_of_squares, summed=(0,)),
        "apply_adam_w": Kernel(adam_w, summed=(0,)),
        "apply_mixed_adam_w": Kernel(mixed_adam_w, summed=(0,)),
    },
    samples=lambda d: [adam_w_call([[67, 1001], [5], [3, 0], [], [40001]], d, mixed=d != "float32")],
    # The generic tests of tests/ops need inputs that stay as they are, so the step has its own there.
    small={"sum_of_squares": lambda d, n: squares_call([[n, 23], [5]], d)},
    large={
        "sum_of_squares": lambda d, n: squares_call([[4099 * n], [7], [1000 * n]], d),
        "adam_w": lambda d, n: adam_w_call([[4099 * n], [7], [1000 * n]], d),
        "mixed_adam_w": lambda d, n: adam_w_call([[4099 * n], [7], [1000 * n]], d, mixed=True),
    },
    random=_random,
    profiled={
        "sum_of_squares": Profiled(lambda x: [Launch("sum_of_squares", _four(x), [4])]),
        "adam_w": Profiled(lambda x: _step_launches(x, x.dtype != "float32")),  # as `AdamW` chooses
        "apply_adam_w": Profiled(lambda x: _step_launches(x, False)),
        "apply_mixed_adam_w": Profiled(lambda x: _step_launches(x, True)),
    },
    modelled=lambda model, _tokens: [
        Modelled(name, (model.hidden, model.hidden), share=0.9) for name in ("sum_of_squares", "adam_w")
    ],
)
