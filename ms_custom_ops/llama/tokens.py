"""What the model does with integers: ids to vectors, positions and padding to documents, labels to the loss."""

from typing import Any

import mindspore as ms
from mindspore import Parameter, Tensor, mint, ops
from mindspore.common.initializer import Normal, initializer

from ..layers.base import OwnPrecision
from ..layers.rope import count_up
from ..ops.attention.documents import document_ids, left_neighbours
from ..ops.lookup import lookup
from ..ops.losses.cross_entropy import cross_entropy
from ..ops.losses.linear_cross_entropy import linear_cross_entropy, training_loss
from ..ops.losses.log_probs import head_log_probs
from ..runtime.staging import at_compile_time, in_graph, narrow, needs_grad, on_ascend, widen
from .arguments import check_ids_if_eager
from .cells import activation_dtype
from .config import LlamaConfig

IGNORED_LABEL = -100


class Embedding(OwnPrecision):
    """The padding token's row gets no gradient from here. An id outside the table is an error.

    A graph cannot raise one and stay usable, so there such a token is NaN. See also `check_ids_if_eager`.
    """

    def __init__(self, config: LlamaConfig, dtype: Any, backend: str | None) -> None:
        super().__init__(backend)
        shape = [config.vocab_size, config.hidden_size]
        self.weight = Parameter(initializer(Normal(config.initializer_range), shape, dtype), name="weight")
        self.dtype = activation_dtype(dtype)
        pad = config.pad_token_id  # as in transformers, -1 is the last row
        self.padding_idx = pad + shape[0] * (pad < 0) if isinstance(pad, int) else None

    def construct(self, ids: Tensor) -> Tensor:
        check_ids_if_eager(ids, self.weight.shape[0])
        frozen = _is_frozen(self)
        return narrow(self.rows(ids, frozen), self.dtype)

    def rows(self, ids: Tensor, frozen: bool) -> Tensor:
        return embedding_rows(self.weight, ids, self.padding_idx, frozen, self.backend)


@at_compile_time
def _is_frozen(embedding: Embedding) -> bool:
    return not embedding.weight.requires_grad


def embedding_rows(
    table: Tensor, ids: Tensor, padding: int | None, frozen: bool, backend: str | None
) -> Tensor:
    rows = lookup(table, ids, frozen=frozen, backend=backend)
    if padding is None or not needs_grad(rows):
        return rows
    return ops.where(ops.expand_dims(ids == padding, -1), ops.stop_gradient(rows), rows)


class Documents(OwnPrecision):
    """Gives the positions, with 0 for whatever the padding holds, and the `segments` of `mco.attention`.

    Padding neither starts a document nor ends one. A mask that counts up, as in [1, 1, 2, 2], marks documents.
    """

    def construct(
        self, ids: Tensor, positions: Tensor | None, mask: Tensor | None, needs_segments: bool = False
    ) -> tuple[Any, Any]:
        if mask is None:
            if positions is None or not needs_segments:
                return positions, None
            return positions, document_ids(positions) + ops.zeros((ids.shape[0], 1), ms.int32)
        real = ops.cast(ops.cast(mask, ms.bool_), ms.int32)
        marks = ops.abs(ops.cast(mask, ms.int32))
        if positions is None:
            return None, ops.stop_gradient((marks + 1) * real - 1)
        positions = positions * ops.cast(real, positions.dtype)
        last_real = ops.cummax(ops.cast(count_up(real.shape[1]), ms.int32) * real, 1)[0]
        last_real = ops.stop_gradient(last_real)
        held, marks = ops.gather_elements(positions, 1, last_real), ops.gather_elements(marks, 1, last_real)
        starts = ops.logical_or(held <= left_neighbours(held), marks != left_neighbours(marks))
        return positions, (_count(ops.cast(starts, ms.int32) * real) + 1) * real - 1


def _count(starts: Tensor) -> Tensor:
    return ops.stop_gradient(ops.cumsum(ops.cast(starts, ms.int32), 1))


def shifted_labels(labels: Tensor) -> Tensor:
    """What each token predicts. Shifting the labels is far cheaper than shifting the hidden states."""
    if not in_graph() and on_ascend():  # there the operators below would take the slow aclop route
        targets = mint.nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED_LABEL)
        return mint.where(targets < 0, IGNORED_LABEL, targets)
    ignored = ops.fill(labels.dtype, (labels.shape[0], 1), IGNORED_LABEL)
    following = ops.range(1, labels.shape[1] + 1, 1, 2**31 - 1)
    targets = ops.gather(ops.concat((labels, ignored), 1), following, 1)
    return ops.where(targets < 0, ignored, targets)


class NextTokenLoss(OwnPrecision):
    """Cross entropy in float32: the mean, or the sum over `count`.

    With `weight`, x is the head's input rather than the logits, which then never exist in full.
    `frozen` says that its gradient is unlikely to be asked for.
    """

    def construct(
        self, x: Tensor, labels: Tensor, count: Any = None, weight: Tensor | None = None, frozen: bool = False
    ) -> Tensor:
        targets = self.next_labels(labels)
        if weight is None:
            total = self.of_logits(x, targets, "sum")
        elif self.training:  # this also computes the head's gradients
            total = self.of_training(x, weight, targets, frozen, count is None)
            if count is None:
                return total
        else:
            total = self.of_hidden(x, weight, targets, "none").sum()
        count = widen(targets >= 0).sum() if count is None else ops.cast(count, ms.float32)
        return (total / ops.where(count == 0, 1.0, count)).reshape(())

    def next_labels(self, labels: Tensor) -> Tensor:
        return shifted_labels(labels)

    def of_logits(self, logits: Tensor, targets: Tensor, reduction: str) -> Tensor:
        return cross_entropy(logits, targets, reduction=reduction, backend=self.backend)

    def of_hidden(self, x: Tensor, weight: Tensor, targets: Tensor, reduction: str) -> Tensor:
        return linear_cross_entropy(x, weight, targets, reduction=reduction, backend=self.backend)

    def log_probs(self, x: Tensor, weight: Tensor, targets: Tensor, temperature: float, frozen: bool) -> Any:
        return head_log_probs(
            x, weight, targets, temperature=temperature, frozen=frozen, backend=self.backend
        )

    def of_training(self, x: Tensor, weight: Tensor, targets: Tensor, frozen: bool, mean: bool) -> Tensor:
        return training_loss(x, weight, targets, frozen=frozen, mean=mean, backend=self.backend)

    def of_each(
        self,
        x: Tensor,
        weight: Tensor | None,
        ids: Tensor,
        segments: Tensor | None,
        temperature: float,
        frozen: bool,
    ) -> tuple[Tensor, Tensor]:
        """The log-probability of each token but the first, and the entropy; 0 across padding and documents."""
        targets = self.next_labels(ids)
        if segments is not None:
            apart = ops.logical_or(self.next_labels(segments) != segments, segments < 0)
            targets = ops.masked_fill(targets, apart, IGNORED_LABEL)
        if weight is None:
            scaled = widen(x) / temperature
            chosen = -self.of_logits(scaled, targets, "none")
            logs = scaled - ops.logsumexp(scaled, -1, True)
            terms = ops.exp(logs) * ops.masked_fill(logs, ops.isinf(logs), 0.0)
            entropy = ops.masked_fill(-terms.sum(-1), targets < 0, 0.0)
        else:
            chosen, entropy = self.log_probs(x, weight, targets, temperature, frozen)
        return chosen[:, :-1], entropy[:, :-1]
