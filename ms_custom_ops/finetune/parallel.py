"""Steps on several workers. MindSpore does all the communication."""

import argparse
import contextlib
from collections.abc import Sequence

import mindspore as ms
from mindspore import Tensor, nn, ops

from ..llama import LlamaForCausalLM
from . import devices
from .trainer import Batch, Loss, Trainer


def trainer_for(workers: devices.Workers) -> type[Trainer]:
    if workers.count == 1:
        return Trainer
    if workers.splits:
        return GraphTrainer
    return DistributedTrainer if devices.on_npu() else ReducingTrainer


class DistributedTrainer(Trainer):
    """Each NPU has the whole model, and DistributedDataParallel averages the gradients."""

    def __init__(
        self, model: LlamaForCausalLM, workers: devices.Workers, rates: list[float], args: argparse.Namespace
    ) -> None:
        from mindspore.parallel.distributed import DistributedDataParallel

        super().__init__(model, workers, rates, args)
        self.replica = DistributedDataParallel(self.loss, init_sync=False)  # all have loaded the same weights

    def _gradients(self, batches: list[Batch]) -> tuple[Tensor, Sequence[Tensor]]:
        count = (
            self.workers.count
        )  # the shares of the loss add up, so their gradients' mean is too small by this
        differentiate = ms.value_and_grad(
            lambda *x: self.replica(*x) * count, None, self.optimizer.parameters
        )
        self.replica.zero_grad()
        losses = []
        for batch in batches:
            with contextlib.nullcontext() if batch is batches[-1] else self.replica.no_sync():
                loss, sums = differentiate(*batch)
            losses.append(loss)
        return sum(losses) / count, sums


class ReducingTrainer(Trainer):
    """The same on CPUs, which lack DistributedDataParallel's kernels InplaceZero and InnerCommAllReduce."""

    def __init__(
        self, model: LlamaForCausalLM, workers: devices.Workers, rates: list[float], args: argparse.Namespace
    ) -> None:
        super().__init__(model, workers, rates, args)
        self.add_up = nn.DistributedGradReducer(self.optimizer.parameters, False, workers.count)

    def _gradients(self, batches: list[Batch]) -> tuple[Tensor, Sequence[Tensor]]:
        loss, gradients = super()._gradients(batches)
        return loss, self.add_up(tuple(gradients))


class GraphTrainer(Trainer):
    """The gradients and the update in one graph, which semi_auto_parallel splits over NPUs."""

    def __init__(
        self, model: LlamaForCausalLM, workers: devices.Workers, rates: list[float], args: argparse.Namespace
    ) -> None:
        mesh = ms.parallel.Layout((workers.data, workers.tensor), ("data", "tensor"))
        model.shard(mesh, data="data", tensor="tensor")
        super().__init__(model, workers, rates, args)
        self.graph = _Pass(self.loss, self.optimizer, args.accumulate > 1).set_train()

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
