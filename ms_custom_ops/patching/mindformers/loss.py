"""`cross_entropy` in place of the log-softmax and the one-hot. The mask, the mean and the monitors stay its own."""

import types
from typing import Any

from mindspore import Tensor, nn, ops

from ...ops.losses.cross_entropy import cross_entropy
from ..rebinding import rebound
from ..rules import Members, Operators
from ..view import View, borrowed, view
from .layouts import layout, split

# The mask, not the label, says which tokens count, and a masked one may have any negative label.
_NEGATIVE = -1


def graph_members(_: Any, __: Operators, backend: str | None) -> Members:
    def _log_softmax(self: Any, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        return logits, self._at_least(labels, _NEGATIVE)

    def _nllloss(self: Any, logits: Tensor, labels: Tensor) -> Tensor:
        return self._fused(logits, labels, ignore_index=_NEGATIVE, reduction="none", backend=backend)

    return {"_log_softmax": _log_softmax, "_nllloss": _nllloss}


def graph_attributes(cell: nn.Cell, *_: Any) -> Members:
    at_least = ops.Maximum()
    if cell.enable_force_redistribute:
        at_least.shard(cell.add_label.attrs["in_strategy"])
    return {
        "_fused": split(cross_entropy, lambda: (layout("dp_cp", "tp"), layout("dp_cp"))),
        "_at_least": at_least,
        "enable_force_redistribute": False,  # a copy of the logits, which only its own two cells need
    }


class _Model(View):
    def cast(self, logits: Tensor, dtype: Any) -> Tensor:
        """The model's only cast makes a float32 copy of the logits, which the fused loss does not need."""
        return logits if self.training else self.cell.cast(logits, dtype)


def model_attributes(cell: nn.Cell, *_: Any) -> Members:
    return {"_joined": view(cell, _Model, borrowed(cell, "construct"), passes_over=("loss",))}


def eager_members(original: Any, _: Operators, backend: str | None) -> Members:
    def losses(logits: Tensor, labels: Tensor, **options: Any) -> Tensor:
        rows, labels = logits.reshape(-1, logits.shape[-1]), ops.maximum(labels.reshape(-1), _NEGATIVE)
        return cross_entropy(
            rows, labels, ignore_index=_NEGATIVE, reduction="none", backend=backend, **options
        )

    def split_losses(
        logits: Tensor, labels: Tensor, group: str, _rank: int, size: int, scaled: bool
    ) -> Tensor:
        """Its trainer divides the loss's gradient by the group's size, and the loss multiplies it back."""
        found = losses(logits, labels, group=group)
        values = ops.stop_gradient(found)
        return values + (found - values) * size if scaled else found

    names = {"_VocabParallelCrossEntropy": types.SimpleNamespace(apply=split_losses)}
    return {
        "construct": rebound(original.construct, names),
        "log_softmax": staticmethod(lambda logits: logits),
        "nll_loss": staticmethod(losses),
    }
