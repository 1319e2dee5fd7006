"""The model's head, which is a cell or else the embedding's table."""

from typing import Any

from mindspore import Tensor

from ..layers.dense import is_altered, plain_dense, question
from ..ops.matmul import matmul
from ..ops.staging import narrow
from .loss import NextTokenLoss


@question
def has_head(model: Any) -> bool:
    """A tied model has none, until someone gives it one."""
    return getattr(model, "lm_head", None) is not None


@question
def head_is_frozen(model: Any) -> bool:
    return not (model.lm_head if has_head(model) else model.model.embed_tokens).weight.requires_grad


@question
def fuses_loss(model: Any) -> bool:
    plain_head = not has_head(model) or (plain_dense(model, "lm_head") and model.lm_head.bias is None)
    return (
        plain_head and type(model.next_token_loss) is NextTokenLoss and not is_altered(model.next_token_loss)
    )


def tied_logits(hidden: Tensor, weight: Tensor, backend: str | None) -> Tensor:
    return matmul(hidden, narrow(weight, hidden.dtype), b_transposed=True, backend=backend)
