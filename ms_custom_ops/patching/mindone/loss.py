"""The fused losses in place of a mindone model's own."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mindspore import Tensor, ops

from ...layers.dense import plain_dense
from ...ops.losses.cross_entropy import cross_entropy
from ...ops.losses.linear_cross_entropy import linear_cross_entropy
from ...runtime.staging import in_graph
from .families import Family

IGNORED = -100
# With any of these, a model's loss is not that of every token's logits against the next label.
_UNUSUAL = ("logits_to_keep", "shift_labels", "ignore_index", "block_tables")


class LossOnly(NamedTuple):
    loss: Tensor


def _shifted(labels: Tensor, ignored: int) -> Tensor:
    return ops.concat((labels, ops.ones_like(labels[..., :1]) * ignored), -1)[..., 1:]


def criterion(backend: str | None) -> Callable[..., Any]:
    """In place of the class CrossEntropyLoss."""

    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(logits, labels, backend=backend)

    def build() -> Callable[..., Any]:
        return loss

    return build


def loss_function(backend: str | None) -> Callable[..., Any]:
    """In place of mindone's ForCausalLMLoss, as a method."""

    def loss(
        self: Any,
        logits: Tensor,
        labels: Tensor,
        vocab_size: int,
        num_items_in_batch: Any = None,
        ignore_index: int = IGNORED,
        shift_labels: Tensor | None = None,
        **unused: Any,
    ) -> Tensor:
        targets = _shifted(labels, ignore_index) if shift_labels is None else shift_labels
        result = cross_entropy(
            logits.reshape(-1, vocab_size),
            targets.reshape(-1),
            ignore_index=ignore_index,
            reduction="mean" if num_items_in_batch is None else "sum",
            backend=backend,
        )
        return result if num_items_in_batch is None else result / num_items_in_batch

    return loss


def without_logits(family: Family, backend: str | None) -> Callable[..., Any]:
    divides, capped = family.criterion is None, family.capped

    def construct(
        self: Any,
        input_ids: Any = None,
        attention_mask: Any = None,
        position_ids: Any = None,
        past_key_values: Any = None,
        inputs_embeds: Any = None,
        labels: Any = None,
        **kwargs: Any,
    ) -> Any:
        fusible = labels is not None and plain_dense(self, "lm_head") and self.lm_head.bias is None
        for name in _UNUSUAL:
            fusible = fusible and name not in kwargs
        if not fusible:
            return self._with_logits(
                input_ids, attention_mask, position_ids, past_key_values, inputs_embeds, labels, **kwargs
            )
        hidden = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=past_key_values,
            inputs_embeds=inputs_embeds,
            **kwargs,
        )[0]
        count = kwargs.get("num_items_in_batch") if divides else None
        loss = linear_cross_entropy(
            hidden,
            self.lm_head.weight,
            _shifted(labels, IGNORED),
            softcap=self.config.final_logit_softcapping if capped else None,
            reduction="mean" if count is None else "sum",
            backend=backend,
        )
        loss = loss if count is None else loss / count
        return (loss,) if in_graph() else LossOnly(loss)  # in a graph, a named tuple stops the gradient

    return construct
