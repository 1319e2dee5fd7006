"""The device that a sample runs on, and the workers that `msrun` starts, one for each NPU."""

import os
from datetime import datetime
from typing import Any

import mindspore as ms
import numpy as np
import psutil
from mindspore import communication, nn
from mindspore.communication import comm_func


def on_npu() -> bool:
    return ms.get_context("device_target") == "Ascend"


def frozen_dtype(precision: str = "bfloat16") -> Any:
    """For weights that are only read: an NPU's `precision`, and on a CPU 16 bits wherever that is exact."""
    return getattr(ms, precision) if on_npu() else "auto"


def memory() -> int:
    """In bytes."""
    return ms.hal.get_device_properties(0).total_memory if on_npu() else psutil.virtual_memory().available


class Workers:
    """`tensor` of them share each weight, and the `data` such groups share each batch."""

    def __init__(self, tensor: int) -> None:
        self.rank, self.count = 0, 1
        if (
            "MS_ROLE" in os.environ or "MS_SIMULATION_LEVEL" in os.environ
        ):  # under msrun, or one rank simulated
            if not on_npu():
                raise RuntimeError(
                    "MindSpore splits a model only over NPUs: on a CPU, run this without msrun"
                )
            communication.init()
            self.rank, self.count = communication.get_rank(), communication.get_group_size()
        if self.count % tensor:
            raise ValueError(
                f"--tensor-parallel is {tensor}, but needs to divide the number of workers, {self.count}"
            )
        self.data, self.tensor = self.count // tensor, tensor
        if self.count > 1:
            ms.set_auto_parallel_context(
                parallel_mode="semi_auto_parallel", full_batch=True, enable_parallel_optimizer=self.data > 1
            )

    def split(self, model: nn.Cell) -> None:
        if self.count > 1:
            mesh = ms.parallel.Layout((self.data, self.tensor), ("data", "tensor"))
            model.shard(mesh, data="data", tensor="tensor")

    def largest(self, number: int) -> int:
        """Of the numbers that the workers give. Each waits here for the others."""
        return int(self._gathered(ms.Tensor([number], ms.int32)).max()) if self.count > 1 else number

    def agreed_time(self, time: datetime) -> datetime:
        """To the minute."""
        return datetime.fromtimestamp(60 * self.largest(int(time.timestamp() // 60)))

    def collect(
        self, parameters: dict[str, ms.Parameter], layouts: dict[str, tuple]
    ) -> dict[str, np.ndarray]:
        """Their whole values, for the first worker. Every worker has to ask."""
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
        return comm_func.all_gather_into_tensor(x)[0].asnumpy().reshape(-1, *x.shape)
