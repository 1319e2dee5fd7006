"""Optimiser steps over packed rows, and the state that lets a run go on after a stop."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import conversations
import mindspore as ms
import numpy as np
import safetensors
import safetensors.numpy
from mindspore import Tensor, nn, ops


def schedule(peak: float, steps: int, warmup: float) -> list[float]:
    """Up in a line over the `warmup` share of the steps, then down a cosine towards 0."""
    rising = math.ceil(warmup * steps)
    up = [peak * (step + 1) / rising for step in range(rising)]
    return up + [
        peak * (1 + math.cos(math.pi * step / (steps - rising))) / 2 for step in range(steps - rising)
    ]


class _Loss(nn.Cell):
    """A batch's share of the mean over `count` tokens."""

    def __init__(self, model: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, ids: Tensor, labels: Tensor, positions: Tensor, count: Tensor) -> Tensor:
        return self.model(ids, labels, positions, num_items_in_batch=count)


class _Accumulate(nn.Cell):
    def __init__(self, loss: _Loss, weights: Any, sums: Any) -> None:
        super().__init__(auto_prefix=False)
        self.loss, self.weights, self.sums = loss, weights, sums

    def construct(self, ids: Tensor, labels: Tensor, positions: Tensor, count: Tensor) -> Tensor:
        loss, gradients = ms.value_and_grad(self.loss, None, self.weights)(ids, labels, positions, count)
        for index, gradient in enumerate(gradients):
            ops.assign_add(self.sums[index], gradient)
        return loss


class _Update(nn.Cell):
    def __init__(self, optimizer: nn.Optimizer, sums: Any) -> None:
        super().__init__(auto_prefix=False)
        self.optimizer, self.sums = optimizer, sums

    def construct(self, scale: Tensor) -> Tensor:
        self.optimizer(tuple([total * scale for total in self.sums]))
        for total in self.sums:
            ops.assign(total, ops.zeros_like(total))
        return scale


class _Norm(nn.Cell):
    def __init__(self, sums: Any) -> None:
        super().__init__(auto_prefix=False)
        self.sums = sums

    def construct(self) -> Tensor:
        """Row by row: one float32 sum over a whole embedding would lose its small terms."""
        return ops.sqrt(ops.stack([(total * total).sum(-1).sum() for total in self.sums]).sum())


class Trainer:
    """Adam on the mean loss of all the answer tokens in a step, however they are split into batches."""

    def __init__(self, model: nn.Cell, rates: list[float], clip: float, batch: int) -> None:
        self.clip, self.batch = clip, batch
        self.optimizer = nn.Adam(model.trainable_params(), rates)
        sums = self.optimizer.parameters.clone("sum", "zeros")
        self._loss = _Loss(model)
        self._accumulate = _Accumulate(self._loss, self.optimizer.parameters, sums)
        self._norm, self._update = _Norm(sums), _Update(self.optimizer, sums)

    def step(self, rows: np.ndarray) -> tuple[float, float]:
        """The loss, and the gradient's norm before clipping."""
        self._accumulate.set_train()
        loss = sum(float(self._accumulate(*batch)) for batch in self._batches(rows))
        norm = float(self._norm())
        if not math.isfinite(loss + norm):
            raise RuntimeError(f"the loss is {loss} and the gradient's norm {norm}: lower --learning-rate")
        self._update(Tensor(self.clip / norm if 0 < self.clip < norm else 1.0, ms.float32))
        return loss, norm

    def evaluate(self, rows: np.ndarray) -> float:
        self._loss.set_train(False)
        return sum(float(self._loss(*batch)) for batch in self._batches(rows))

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[Tensor, ...]]:
        """All of one shape, so that one graph serves."""
        count = Tensor(conversations.counted(rows), ms.float32)
        filler = [conversations.empty_row(rows.shape[-1])] * (-len(rows) % self.batch)
        for batch in np.array([*rows, *filler]).reshape(-1, self.batch, *rows.shape[1:]):
            yield *(Tensor(batch[:, part].copy()) for part in range(3)), count

    def _state(self) -> dict[str, ms.Parameter]:
        adam = self.optimizer
        counters = (adam.global_step, adam.beta1_power, adam.beta2_power)
        return {x.name: x for x in (*adam.parameters, *adam.moment1, *adam.moment2, *counters)}

    def save(self, path: Path, notes: dict[str, Any]) -> None:
        """An interrupted save leaves the earlier state."""
        partial = path.with_name(path.name + ".partial")
        arrays = {name: parameter.asnumpy() for name, parameter in self._state().items()}
        try:
            safetensors.numpy.save_file(arrays, partial, metadata={"notes": json.dumps(notes)})
            with partial.open("rb") as written:
                os.fsync(written)
            partial.replace(path)
        except safetensors.SafetensorError as error:
            raise OSError(f"could not write {path}: {error}") from None
        finally:
            partial.unlink(missing_ok=True)

    def restore(self, path: Path) -> None:
        with safetensors.safe_open(path, "numpy") as file:
            for name, parameter in self._state().items():
                parameter.set_data(Tensor(file.get_tensor(name)))


def read_notes(path: Path) -> dict[str, Any]:
    """What `Trainer.save` was given."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return json.loads(file.metadata()["notes"])
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error}): delete it to start again") from None
