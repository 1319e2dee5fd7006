"""`cross_entropy` in place of the log-softmax and the one-hot. The mask, the mean and the monitors stay its own."""

import types
from typing import Any

from mindspore import Tensor, nn, ops

from ...ops.losses.cross_entropy import cross_entropy
from ..rebinding import rebound
from ..rules import Members, Operators
from ..view import View, borrowed, view
from .layouts import layout, split

# The mask, not the label, says which tokens count. A masked token may have any label, so it gets this one.
_IGNORED = -1


def graph_members(_: Any, __: Operators, backend: str | None) -> Members:
    def construct(self: Any, logits: Tensor, label: Tensor, input_mask: Tensor) -> Any:
        masked = self._equal(input_mask.reshape(-1), 0)
        ignored = Tensor(_IGNORED, label.dtype)
        return self._unfused_construct(logits, self._fill(label, masked, ignored), input_mask)

    def _log_softmax(self: Any, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        return logits, self._at_least(labels, _IGNORED)

    def _nllloss(self: Any, logits: Tensor, labels: Tensor) -> Tensor:
        return self._fused(logits, labels, ignore_index=_IGNORED, reduction="none", backend=backend)

    return {"construct": construct, "_log_softmax": _log_softmax, "_nllloss": _nllloss}


def graph_attributes(cell: nn.Cell, *_: Any) -> Members:
    at_least, equal, fill = ops.Maximum(), ops.Equal(), ops.MaskedFill()
    if cell.enable_force_redistribute:
        tokens, scalar = cell.add_label.attrs["in_strategy"]
        at_least.shard((tokens, scalar))
        equal.shard((tokens, scalar))
        fill.shard((tokens, tokens, scalar))
    return {
        "_fused": split(cross_entropy, lambda: (layout("dp_cp", "tp"), layout("dp_cp"))),
        "_at_least": at_least,
        "_equal": equal,
        "_fill": fill,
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
        rows, labels = logits.reshape(-1, logits.shape[-1]), ops.maximum(labels.reshape(-1), _IGNORED)
        return cross_entropy(
            rows, labels, ignore_index=_IGNORED, reduction="none", backend=backend, **options
        )

    def split_losses(
        logits: Tensor, labels: Tensor, group: str, _rank: int, size: int, scaled: bool
    ) -> Tensor:
        """Its trainer divides the loss's gradient by the group's size, and the loss multiplies it back."""
        found = losses(logits, labels, group=group)
        values = ops.stop_gradient(found)
        return values + (found - values) * size if scaled else found

    names = {"_VocabParallelCrossEntropy": types.SimpleNamespace(apply=split_losses)}
    own = rebound(original.construct, names)

    def construct(self: Any, logits: Tensor, label: Tensor, input_mask: Tensor | None = None) -> Any:
        if input_mask is not None:
            label = label.masked_fill(input_mask.reshape(label.shape) == 0, _IGNORED)
        return own(self, logits, label, input_mask)

    return {
        "construct": construct,
        "log_softmax": staticmethod(lambda logits: logits),
        "nll_loss": staticmethod(losses),
    }


def predicting_members(original: Any, *_: Any) -> Members:
    """For a PyNative model with multi-token prediction, which applies the mask only after the loss."""

    def _preprocess_input_labels_and_masks(self: Any, *args: Any, **kwargs: Any) -> Any:
        labels, attention_mask, loss_mask = original._preprocess_input_labels_and_masks(self, *args, **kwargs)
        if labels is not None:
            labels = labels.masked_fill(loss_mask == 0, 0)  # which any class of loss takes
        return labels, attention_mask, loss_mask

    return {"_preprocess_input_labels_and_masks": _preprocess_input_labels_and_masks}
