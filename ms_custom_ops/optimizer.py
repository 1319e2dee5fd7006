"""`mco.AdamW`: the gradients' norm, clipping and the update, in a few launches for all tensors."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, communication, nn, ops
from mindspore.common.initializer import initializer

from ._mindspore import AtCompileTime, cells, splits_graphs
from .backends import choice
from .layers.settings import Settings
from .ops.adam_w import adam_w
from .optimizer_counts import Counts
from .optimizer_guard import Guard
from .optimizer_plan import Planner, check_state, check_written
from .parallel.gradient_norm import global_squares
from .runtime.lists import pick
from .runtime.staging import in_graph, widen
from .runtime.storage import contiguous


class AdamW(nn.Optimizer):
    """PyTorch's AdamW, after its `clip_grad_norm_`. `optimizer(gradients)` returns the norm before clipping.

    If that is not finite nothing changes. Parameter groups and schedules are those of MindSpore's optimisers.
    A 16-bit weight is updated through a float32 copy, and a frozen one is left alone. With `group`, each of
    its ranks holds other tensors, and the norm is that of them all.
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
        group: str | None = None,
        backend: str | None = None,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        if backend is not None:
            choice.check_name(backend, "AdamW: backend")
        if self.is_group and any(self.grad_centralization_flags):
            raise ValueError("AdamW: a group asks for grad_centralization, which is not supported")
        self.backend, self._options = backend, _options(betas, eps, max_grad_norm)
        self._add_up = _sum_over(group)

        weights = self.parameters
        rates = self.group_lr if self.is_group else [None] * len(weights)
        decays = self.group_weight_decay if self.is_group else rates
        # After `no_init_parameters`, a graph under semi_auto_parallel would leave it uninitialised.
        self.global_step.set_data(Tensor([0], ms.int32))
        self.global_step.init_data()
        counts = Counts(weights, self.global_step)
        self.missed_steps = counts.parameter
        self._planner = Planner(
            weights, zip(map(id, rates), decays, strict=True), counts, backend, self._add_up is not None
        )
        self._guard = Guard(self._planner)
        self.moment1, self.moment2 = _zeros(weights, "moment1"), _zeros(weights, "moment2")
        self.master = _zeros((x for x in weights if x.dtype != ms.float32), "master")
        self._whole_sizes = tuple(None if x.sliced else x.size for x in weights)

        # The number of axes of each weight's rate: 0 for a number, 1 for a list, and None for a schedule.
        held = self.get_lr_parameter(list(weights))
        self._rate_axes = tuple(x.ndim if isinstance(x, Tensor) else None for x in held)
        self._listed_rates = next((x.size for x in held if isinstance(x, Tensor) and x.ndim), None)
        self._compiled_for: Any = None

    def construct(self, gradients: Sequence[Tensor]) -> Tensor:
        gradients = tuple(gradients)
        moving, lists, updates = _plan(self, self.parameters, gradients)
        if not in_graph():  # `mint.nn.Linear` gives transposes, which each of the two kernels would copy
            gradients = tuple(map(contiguous, gradients))
            self._check_state(updates[1:])  # the first launch checks its own, and a graph all as it compiles
        steps_taken = None
        if self._listed_rates is not None:
            steps_taken = _within_list(self.global_step, self._listed_rates)
        settings = ()
        for indices, _, _ in updates:
            settings += ((self._rate(indices[0]), self._decay(indices[0])),)  # type: ignore[assignment]

        squares = global_squares(gradients, moving, lists, self._whole_sizes, self.backend)
        if steps_taken is not None:
            squares = ops.depend(squares, steps_taken)
        guard = _guard_of(self)
        if guard is not None:
            squares = ops.depend(squares, guard(self.missed_steps, _assumed(self)))
        if self._add_up is not None:
            squares = self._add_up(squares.reshape(1))
        if not updates:
            norm = ops.sqrt(squares.reshape(()))
            return norm if self._add_up is None else self._count_step(norm)

        norm = None
        for index, (indices, masters, missed) in enumerate(updates):
            own_steps = ops.maximum(self.global_step - missed, 0) if missed else self.global_step
            norm = adam_w(
                (squares, own_steps) + settings[index],
                pick(self.parameters, indices),
                pick(gradients, indices),
                pick(self.moment1, indices),
                pick(self.moment2, indices),
                pick(self.master, masters) if masters else (),
                self._options,
                index == len(updates) - 1 and not missed,
                self.backend,
            )
        return self._count_step(norm) if updates[-1][2] else norm

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Graph mode calls this before each step. A graph leaves out the weights that were frozen."""
        if self._planner.assumptions() != self._compiled_for:
            cells.forget_graphs(self)
        super().compile(*args, **kwargs)
        self._compiled_for = self._planner.assumptions()

    def _check_state(self, updates: Any) -> None:
        for indices, masters, _ in updates:
            weights = pick(self.parameters, indices)
            check_written(weights)
            for state, places in ((self.moment1, indices), (self.moment2, indices), (self.master, masters)):
                if places:
                    check_state(pick(state, places), weights)

    def _count_step(self, norm: Tensor) -> Tensor:
        """Where no launch has: the rank has nothing to update, or all of its weights have missed steps."""
        ops.assign(self.global_step, self.global_step + ops.cast(norm < math.inf, ms.int32))
        return norm

    def _rate(self, index: int) -> Tensor:
        """`get_lr` evaluates a group's schedule for each parameter, and beside one rounds a number by adding 1."""
        rate = self.learning_rate[index] if self.is_group_lr else self.learning_rate
        if self._rate_axes[index] == 0:
            rate = rate.learning_rate if self.dynamic_lr and self.is_group_lr else rate
        else:
            rate = rate(self.global_step)
        return _one_number(rate, "learning_rate")

    def _decay(self, index: int) -> Tensor:
        decay = self.weight_decay[index] if self.is_group else self.weight_decay
        scheduled = self.dynamic_decay_flags[index] if self.is_group else self.dynamic_decay_flags
        return _one_number(decay(self.global_step), "weight_decay") if scheduled else decay


_plan = AtCompileTime(
    "plan_step",
    lambda optimizer, _weights, gradients: optimizer._planner.eagerly(gradients),
    lambda optimizer, weights, gradients: optimizer["value"]._planner.in_graph(weights, gradients),
)
_guard_of = AtCompileTime("guard_step", lambda _: None, lambda x: x["value"]._guard.operator())
_assumed = AtCompileTime("assumed_by_step", lambda _: None, lambda x: x["value"]._guard.assumed())


def _one_number(value: Any, name: str) -> Tensor:
    """The kernel would refuse it too, but only after earlier groups have moved."""
    if not isinstance(value, Tensor) or value.shape not in ((), (1,)):
        raise ValueError(f"AdamW: a schedule of {name} needs to give a tensor of shape [] or [1]")
    return widen(value)


def _within_list(steps_taken: Tensor, rates: int) -> Tensor:
    if steps_taken >= rates:
        raise ValueError(f"AdamW: the list of learning rates has run out, after {rates} steps")
    return steps_taken + 0


def _sum_over(group: Any) -> Any:
    if group is None:
        return None
    if not isinstance(group, str):
        raise TypeError(f"AdamW: group is {group!r}, but needs to be the name of a communication group")
    if splits_graphs():
        raise ValueError(
            "AdamW: under semi_auto_parallel the norm is the whole model's already, so pass no group"
        )
    return ops.AllReduce(group=group) if communication.get_group_size(group) > 1 else None


def _options(betas: Any, eps: Any, max_grad_norm: Any) -> tuple[float, ...]:
    given = Settings({"betas": betas, "eps": eps, "max_grad_norm": max_grad_norm}, "AdamW")
    pair = betas if isinstance(betas, tuple | list) and len(betas) == 2 else [None]
    if not all(isinstance(beta, int | float) and 0 <= beta < 1 for beta in pair):
        raise given.error("betas", "to be two numbers from 0 up to, but not including, 1")
    limit = 0.0 if max_grad_norm in (None, math.inf) else given.number("max_grad_norm")
    return 1.0 - betas[0], 1.0 - betas[1], given.number("eps", or_zero=True), limit


def _zeros(weights: Iterable[Parameter], prefix: str) -> ParameterTuple:
    return ParameterTuple([_zeros_like(x, f"{prefix}.{x.name}") for x in weights])


def _zeros_like(weight: Parameter, name: str) -> Parameter:
    """In float32. It is a clone, which MindSpore splits over devices as it does the weight."""
    if not weight.size:  # which `initializer` refuses
        return Parameter(Tensor(np.zeros(weight.shape, np.float32)), name)
    if ms.get_context("device_target") == "CPU":  # splits none, and `clone` first copies the weight, slowly
        return Parameter(initializer("zeros", weight.shape, ms.float32), name)
    zeros = weight.clone("zeros")
    zeros.name = name
    if zeros.dtype != ms.float32:
        zeros.set_dtype(ms.float32)
    return zeros
