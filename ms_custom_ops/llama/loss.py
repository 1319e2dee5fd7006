"""The loss of predicting each next token."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..layers.base import OwnPrecision
from ..ops.cross_entropy import cross_entropy
from ..ops.linear_cross_entropy import linear_cross_entropy, training_loss
from ..ops.staging import widen

IGNORED_LABEL = -100


class NextTokenLoss(OwnPrecision):
    """Cross entropy in float32: the mean, or the sum over `count`.

    With `weight`, x is the head's input rather than the logits, which then never exist in full.
    `frozen` says that its gradient is unlikely to be asked for.
    """

    def construct(
        self, x: Tensor, labels: Tensor, count: Any = None, weight: Tensor | None = None, frozen: bool = False
    ) -> Tensor:
        # Shifting the labels is far cheaper than shifting x.
        targets = ops.concat((labels, ops.ones_like(labels[:, :1]) * IGNORED_LABEL), 1)[:, 1:]
        counted = ops.cast(targets >= 0, targets.dtype)
        targets = (targets - IGNORED_LABEL) * counted + IGNORED_LABEL
        if weight is None:
            total = cross_entropy(x, targets, reduction="sum", backend=self.backend)
        elif self.training:  # finds the gradients on its way
            total = training_loss(x, weight, targets, frozen=frozen, mean=count is None, backend=self.backend)
            if count is None:
                return total
        else:
            total = linear_cross_entropy(x, weight, targets, reduction="none", backend=self.backend).sum()
        count = widen(counted).sum() if count is None else ops.cast(count, ms.float32).reshape(())
        return total / (count + widen(count == 0))
