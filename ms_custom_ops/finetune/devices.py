"""The device that a command runs on, and the workers that `msrun` starts."""

import os
from datetime import datetime, timedelta
from typing import Any

import mindspore as ms
import numpy as np
import psutil
from mindspore import communication, ops
from mindspore.communication import comm_func


def on_npu() -> bool:
    return ms.get_context("device_target") == "Ascend"


def precision(given: str | None) -> str:
    if given == "bfloat16" and not on_npu():
        raise ValueError("--precision bfloat16 needs an NPU: a CPU computes in float32")
    return given or ("bfloat16" if on_npu() else "float32")


def frozen_dtype(precision: str = "bfloat16") -> Any:
    """For weights that are only read: an NPU's `precision`, and on a CPU 16 bits wherever that is exact."""
    return getattr(ms, precision) if on_npu() else "auto"


def memory() -> int:
    """The bytes that this process can have in all."""
    if on_npu():
        return ms.hal.get_device_properties(0).total_memory
    return psutil.virtual_memory().available + resident()


def resident() -> int:
    """The bytes of the host's memory that this process holds."""
    return psutil.Process().memory_info().rss


class Workers:
    """`tensor` of them share each weight, and the `data` such groups share each batch.

    If they `split` the model or its optimiser, they run one graph, to which each hands the whole batch.
    Otherwise each trains a replica eagerly, on its own rows. This sets MindSpore's mode to match.
    """

    def __init__(self, tensor: int, lora: bool) -> None:
        launched = (
            "MS_ROLE" in os.environ or "MS_SIMULATION_LEVEL" in os.environ
        )  # by msrun, or as one simulated
        graph = launched and on_npu() and (tensor > 1 or not lora)
        ms.set_context(mode=ms.GRAPH_MODE if graph else ms.PYNATIVE_MODE)
        self.rank, self.count = 0, 1
        if launched:
            communication.init(None if on_npu() else "mccl")
            self.rank, self.count = communication.get_rank(), communication.get_group_size()
        if self.count % tensor:
            raise ValueError(
                f"--tensor-parallel is {tensor}, but needs to divide the number of workers, {self.count}"
            )
        if tensor > 1 and not on_npu():
            raise ValueError("--tensor-parallel needs NPUs: MindSpore does not split a model over CPUs")
        self.data, self.tensor, self.splits = self.count // tensor, tensor, graph and self.count > 1
        if self.splits:
            ms.set_auto_parallel_context(
                parallel_mode="semi_auto_parallel", full_batch=True, enable_parallel_optimizer=self.data > 1
            )
        else:
            ms.set_context(mode=ms.PYNATIVE_MODE)

    def share(self, batch: np.ndarray) -> np.ndarray:
        return batch if self.splits else batch[self.rank :: self.count]

    def total(self, loss: float) -> float:
        """Over the whole batch, of each worker's loss on its `share`."""
        if self.splits or self.count == 1:
            return loss
        return float(self._gathered(ms.Tensor([loss], ms.float32)).sum())

    def largest(self, number: int) -> int:
        """Of the numbers that the workers give. Each waits here for the others."""
        return int(self._gathered(ms.Tensor([number], ms.int32)).max()) if self.count > 1 else number

    def agreed_time(self, time: datetime) -> datetime:
        """What the latest clock shows, to the minute, whatever the hosts' time zones."""
        start, minute = datetime(2000, 1, 1), timedelta(minutes=1)
        return start + minute * self.largest((time - start) // minute)

    def collect(
        self, parameters: dict[str, ms.Parameter], layouts: dict[str, tuple]
    ) -> dict[str, np.ndarray]:
        """Their whole values, for the first worker. Every worker has to ask."""
        if self.rank and not layouts:
            return {}
        wholes = (
            (name, self._whole(x, layouts[name]) if name in layouts else x.asnumpy())
            for name, x in parameters.items()
        )
        return {name: whole for name, whole in wholes if self.rank == 0}

    def _whole(self, parameter: ms.Parameter, layout: tuple) -> np.ndarray:
        mesh, tensor_map, group = layout[0], layout[1], layout[5]
        here = np.unravel_index(self.rank, mesh)
        # The tensor map counts the mesh's axes from the right, and has -1 for an axis that is not split.
        place = [0 if axis < 0 else here[-1 - axis] for axis in tensor_map]
        if group:  # the optimiser's state is split once more, by rows
            place[0] = place[0] * communication.get_group_size(group) + communication.get_rank(group)
        starts = self._gathered(ms.Tensor(np.multiply(place, parameter.shape), ms.int32))
        parts = self._gathered(parameter)
        whole = np.empty(starts.max(0) + parameter.shape, parts.dtype)
        for start, part in zip(starts, parts, strict=True):
            whole[tuple(map(slice, start, start + part.shape))] = part
        return whole

    def _gathered(self, x: ms.Tensor) -> np.ndarray:
        parts = comm_func.all_gather_into_tensor(x)[0] if on_npu() else ops.AllGather()(x)
        return parts.asnumpy().reshape(-1, *x.shape)
