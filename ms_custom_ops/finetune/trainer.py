"""Optimiser steps over packed rows: an ordinary loop on a CPU, and one graph on an NPU."""

import math
from collections.abc import Iterator

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

import ms_custom_ops as mco

from . import packing

Batch = tuple[
    Tensor, Tensor, Tensor, Tensor
]  # ids, labels, positions, and the answer tokens of the whole step


def schedule(peak: float, steps: int, warmup: float) -> list[float]:
    """Up in a line over the `warmup` share of the steps, then down a cosine towards 0."""
    rising = math.ceil(warmup * steps)
    up = [peak * (step + 1) / rising for step in range(rising)]
    return up + [
        peak * (1 + math.cos(math.pi * step / (steps - rising))) / 2 for step in range(steps - rising)
    ]


class Loss(nn.Cell):
    """A batch's share of the mean over `count` tokens."""

    def __init__(self, model: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, ids: Tensor, labels: Tensor, positions: Tensor, count: Tensor) -> Tensor:
        return self.model(ids, labels, positions, num_items_in_batch=count)


class Trainer:
    """Adam on the mean loss of all the answer tokens in a step, which has up to `passes` of `batch` rows."""

    def __init__(self, model: nn.Cell, rates: list[float], clip: float, batch: int, passes: int) -> None:
        self.batch, self.passes, self.loss = batch, passes, Loss(model)
        self.optimizer = mco.AdamW(
            model.trainable_params(),
            rates,
            weight_decay=0.0,
            max_grad_norm=clip or None,
            backend=model.backend,
        )

    def step(self, rows: np.ndarray) -> tuple[float, float]:
        """The loss, and the gradient's norm before clipping."""
        self.loss.set_train()
        loss, norm = self._update(list(self._batches(rows)))
        if not math.isfinite(loss + norm):
            raise RuntimeError(f"the loss is {loss} and the gradient's norm {norm}: lower --learning-rate")
        return loss, norm

    def evaluate(self, rows: np.ndarray) -> float:
        self.loss.set_train(False)
        return sum(float(self.loss(*batch)) for batch in self._batches(rows))

    def state(self) -> dict[str, ms.Parameter]:
        """What a run needs to go on, besides the optimiser's `global_step`."""
        adam = self.optimizer
        return {x.name: x for x in (*adam.parameters, *adam.moment1, *adam.moment2)}

    def layouts(self) -> dict[str, tuple]:
        """How MindSpore has split the parameters over devices, by name."""
        return {}

    def _update(self, batches: list[Batch]) -> tuple[float, float]:
        differentiate = ms.value_and_grad(self.loss, None, self.optimizer.parameters)
        loss, sums = differentiate(*batches[0])
        for batch in batches[1:]:
            share, gradients = differentiate(*batch)
            loss, sums, gradients = loss + share, list(sums), list(gradients)
            while gradients:  # each is freed as soon as it is added
                sums[len(gradients) - 1] += gradients.pop()
        return float(loss), float(self.optimizer(tuple(sums)))

    def _batches(self, rows: np.ndarray) -> Iterator[Batch]:
        """All of one shape, so that nothing is compiled twice."""
        count = Tensor(packing.counted(rows), ms.int32)  # to_float would round a float
        filler = [packing.empty_row(rows.shape[-1])] * (-len(rows) % self.batch)
        for batch in np.array([*rows, *filler]).reshape(-1, self.batch, *rows.shape[1:]):
            yield *(Tensor(batch[:, part].copy()) for part in range(3)), count


class GraphTrainer(Trainer):
    """The gradients and the update in one graph, which MindSpore can split over devices. Needs graph mode."""

    def __init__(self, model: nn.Cell, rates: list[float], clip: float, batch: int, passes: int) -> None:
        super().__init__(model, rates, clip, batch, passes)
        self.graph = _Pass(self.loss, self.optimizer, passes > 1).set_train()

    def layouts(self) -> dict[str, tuple]:
        return self.graph.parameter_layout_dict

    def _update(self, batches: list[Batch]) -> tuple[float, float]:
        results = [self.graph(*batch, Tensor(batch is batches[-1])) for batch in batches]
        return sum(float(loss) for loss, _ in results), float(results[-1][1])


class _Pass(nn.Cell):
    def __init__(self, loss: Loss, optimizer: nn.Optimizer, accumulates: bool) -> None:
        super().__init__(auto_prefix=False)
        self.loss, self.optimizer, self.accumulates = loss, optimizer, accumulates
        self.differentiate = ms.value_and_grad(loss, None, optimizer.parameters)
        self.sums = optimizer.parameters.clone("sum", "zeros") if accumulates else ()

    def construct(
        self, ids: Tensor, labels: Tensor, positions: Tensor, count: Tensor, last: Tensor
    ) -> tuple[Tensor, Tensor]:
        loss, gradients = self.differentiate(ids, labels, positions, count)
        if not self.accumulates:
            return loss, self.optimizer(gradients)
        for index, gradient in enumerate(gradients):
            ops.assign_add(self.sums[index], gradient)
        norm = ops.zeros((), ms.float32)
        if last:
            norm = self.optimizer(self.sums)
            for total in self.sums:
                ops.assign(total, ops.zeros_like(total))
        return loss, norm
