"""Each weight's own step count, which falls behind AdamW's while the weight is frozen."""

import zlib
from collections.abc import Sequence

import numpy as np
from mindspore import Parameter, Tensor


class Counts:
    """`parameter` stays on the host, and changes only when a weight is frozen or unfrozen.

    It has a number for each weight, in the order of their names: the steps that a trainable one has missed, or
    the complement of those that a frozen one has taken. Its name has a checksum of theirs, so that it is not
    loaded from the checkpoint of other weights.
    """

    def __init__(self, weights: Sequence[Parameter], global_step: Parameter) -> None:
        names = [x.name for x in weights]
        self.global_step, self.order = global_step, np.argsort(names, kind="stable")
        checksum = zlib.crc32("\n".join(sorted(names)).encode())
        zeros = Tensor(np.zeros(len(names), np.int32))
        self.parameter = Parameter(zeros, f"missed_steps.{checksum:08x}", requires_grad=False)

    def stored(self) -> bytes:
        return self.parameter.asnumpy().tobytes()

    def missed(self, trainable: Sequence[bool]) -> list[int]:
        """Notes which weights are frozen from now on, and gives the steps that each of the others has missed."""
        stored, frozen = self.parameter.asnumpy(), ~np.array(trainable)[self.order]
        if (changed := (stored < 0) != frozen).any():
            steps = int(self.global_step.asnumpy()[0])
            turned = np.where(frozen, ~np.maximum(steps - stored, 0), np.maximum(steps - ~stored, 0))
            stored = np.where(changed, turned, stored).astype(np.int32)
            self.parameter.set_data(Tensor(stored))
        return stored[np.argsort(self.order)].tolist()
