"""Optimiser steps over packed rows, in an ordinary eager loop."""

import argparse
import math
from collections.abc import Callable, Iterable, Sequence

import mindspore as ms
import ml_dtypes
import numpy as np
from mindspore import Tensor, nn

from .._mindspore import no_gradients
from ..llama import LlamaForCausalLM
from ..optimizer import AdamW
from . import devices, models
from .data import packing

Batch = tuple[Tensor, ...]  # ids, labels, positions, and the answer tokens of the whole step


def schedule(peak: float, steps: int, warmup: float) -> list[float]:
    """Up in a line over the `warmup` share of the steps, then down a cosine towards 0."""
    rising = math.ceil(warmup * steps)
    up = [peak * (step + 1) / rising for step in range(rising)]
    return up + [
        peak * (1 + math.cos(math.pi * step / (steps - rising))) / 2 for step in range(steps - rising)
    ]


def as_batch(rows: np.ndarray, count: int) -> Batch:
    return *(Tensor(rows[:, part].copy()) for part in range(3)), Tensor(
        count, ms.int32
    )  # to_float rounds floats


class Loss(nn.Cell):
    """A batch's share of the mean over `count` tokens."""

    def __init__(self, model: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, ids: Tensor, labels: Tensor, positions: Tensor, count: Tensor) -> Tensor:
        return self.model(ids, labels, positions, num_items_in_batch=count)

    def summed(self, batches: Iterable[np.ndarray]) -> float:
        """Over all answer tokens, without training."""
        self.set_train(False)
        with no_gradients():
            return sum(float(self(*as_batch(rows, 1))) for rows in batches)


class Trainer:
    """Adam on the mean loss of all the answer tokens in a step, however they are split over passes and workers."""

    def __init__(
        self, model: LlamaForCausalLM, workers: devices.Workers, rates: list[float], args: argparse.Namespace
    ) -> None:
        self.workers, self.batch, self.loss = workers, args.batch * workers.data, Loss(model)
        self.seed, self.drops = args.seed, any(layer.dropout for layer in models.adapters(model))
        self.done = 0
        narrow = args.precision == "bfloat16" and not args.lora and not workers.splits
        exact = _narrow_projections(model) if narrow else {}
        self.optimizer = AdamW(
            model.trainable_params(),
            rates,
            weight_decay=0.0,
            max_grad_norm=args.clip or None,
            backend=model.backend,
        )
        self._masters = {x.name.removeprefix("master."): x for x in self.optimizer.master}
        self._weights = {x.name: x for x in self.optimizer.parameters}
        for name, master in self._masters.items():
            self._set(name, master, exact.pop(name))

    def step(self, rows: np.ndarray) -> tuple[float, float]:
        """The loss, and the gradient's norm before clipping."""
        self.loss.set_train()
        if self.drops:  # so that a resumed run draws the masks of an unbroken one
            seed = np.random.default_rng([self.seed, self.workers.rank]).integers(2**31)
            # A graph keeps the seed that it compiled with, so steps differ in their offset.
            ms.set_rng_state(ms.Tensor(np.array([seed, self.done << 32]).view(np.uint8)))
        loss, norm = self._update(self.batches(rows))
        loss, self.done = self.workers.total(loss), self.done + 1
        if not math.isfinite(loss + norm):
            raise RuntimeError(f"the loss is {loss} and the gradient's norm {norm}: lower --learning-rate")
        return loss, norm

    def evaluate(self, rows: packing.Rows) -> float:
        return (
            self.workers.total(self.loss.summed(map(self._own, rows.in_batches(self.batch))))
            / rows.answer_tokens
        )

    def batches(self, rows: np.ndarray) -> list[Batch]:
        starts, count = range(0, len(rows), self.batch), packing.counted(rows)
        return [as_batch(self._own(rows[start : start + self.batch]), count) for start in starts]

    def state(self) -> dict[str, ms.Parameter]:
        """What a run needs to go on, besides the number of its steps. A master takes its weight's place."""
        return (
            self._weights
            | self._masters
            | {x.name: x for x in (*self.optimizer.moment1, *self.optimizer.moment2)}
        )

    def restore(self, read: Callable[[str], np.ndarray], done: int) -> None:
        for name, parameter in self.state().items():
            self._set(name, parameter, read(name))
        self.optimizer.global_step.set_data(Tensor([done], ms.int32))
        self.done = done

    def layouts(self) -> dict[str, tuple]:
        """How MindSpore has split the parameters over devices, by name."""
        return {}

    def _set(self, name: str, parameter: ms.Parameter, values: np.ndarray) -> None:
        parameter.set_data(Tensor(values))
        if name in self._masters:  # which counts only while the weight is its rounding
            self._weights[name].set_data(Tensor(values.astype(ml_dtypes.bfloat16)))

    def _own(self, rows: np.ndarray) -> np.ndarray:
        """This worker's part of a batch. It is padded, so that all workers make the same passes, of one shape."""
        return self.workers.share(
            np.concatenate([rows, packing.padding(self.batch - len(rows), rows.shape[-1])])
        )

    def _update(self, batches: list[Batch]) -> tuple[float, float]:
        loss, gradients = self._gradients(batches)
        return float(loss), float(self.optimizer(tuple(gradients)))

    def _gradients(self, batches: list[Batch]) -> tuple[Tensor, Sequence[Tensor]]:
        differentiate = ms.value_and_grad(self.loss, None, self.optimizer.parameters)
        loss, sums = differentiate(*batches[0])
        for batch in batches[1:]:
            share, gradients = differentiate(*batch)
            loss, sums, gradients = loss + share, list(sums), list(gradients)
            while gradients:  # each is freed as soon as it is added
                last = len(gradients) - 1
                sums[last] = sums[last].astype(ms.float32) + gradients.pop().astype(ms.float32)
        return loss, sums


def _narrow_projections(model: nn.Cell) -> dict[str, np.ndarray]:
    """Holds them in bfloat16, and gives their float32 values for AdamW's masters.

    The products read only the rounded values anyway, so this saves that copy and changes no loss.
    The embedding gains nothing, and sums its gradient in its own dtype.
    """
    weights = [cell.weight for _, cell in model.cells_and_names() if isinstance(cell, nn.Dense)]
    exact = {weight.name: weight.asnumpy().copy() for weight in weights}
    for weight in weights:
        weight.set_dtype(ms.bfloat16)
    return exact
