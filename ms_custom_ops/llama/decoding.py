"""Greedy decoding with a key-value cache.

The cache is a window of fixed size that new keys enter from the right. So all steps after the prompt have
the same shapes, and share one compiled graph.
"""

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from ..layers.settings import Settings


class _Step(nn.Cell):
    """Some more tokens in; the next token of each row, and the caches, out."""

    def __init__(self, model: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.trunk = model.model
        self.head = model.model.embed_tokens if model.tied else model.lm_head

    def construct(self, ids: Tensor, positions: Tensor, unseen: Tensor, caches: Any) -> Any:
        hidden, moved = self.trunk.embed_tokens(ids), []
        for index, layer in enumerate(self.trunk.layers):
            hidden, cache = layer(hidden, positions, caches[index], unseen)
            moved.append(cache)
        last = self.trunk.norm(hidden[:, -1])
        return ops.dense(last, ops.cast(self.head.weight, last.dtype)), tuple(moved)


def generate(
    model: Any, input_ids: Any, max_new_tokens: int, attention_mask: Any, eos_token_id: Any
) -> Tensor:
    prompt, real = _checked_prompt(input_ids, attention_mask, model.config.vocab_size)
    count = Settings({"max_new_tokens": max_new_tokens}, "generate").count("max_new_tokens", least=0)
    rotary, longest = model.model.layers[0].self_attn.rotary_emb, real.sum(1).max()
    if rotary._trained is None and longest + count - 1 > rotary.max_positions:
        raise ValueError(
            f"generate: {longest} tokens and {count} new ones "
            f"do not fit the model's {rotary.max_positions} positions"
        )
    if "_step" not in vars(model):  # kept with its compiled graphs, but not as a child cell
        vars(model)["_step"] = _Step(model)

    order = np.argsort(real, axis=1, kind="stable")  # padding goes to the left, so that all rows end together
    ids, real = np.take_along_axis(prompt * real, order, 1), np.take_along_axis(real, order, 1)
    batch, slots = len(prompt), prompt.shape[1] + count
    config, dtype = model.config, model.model.embed_tokens.weight.dtype
    shape = (batch, config.num_key_value_heads, slots, config.head_dim)
    caches = tuple((ops.zeros(shape, dtype), ops.zeros(shape, dtype)) for _ in model.model.layers)
    filled = np.zeros((batch, slots), bool)
    new, ended = np.zeros((batch, count), prompt.dtype), np.zeros(batch, bool)
    for index in range(count):
        filled = np.concatenate((filled, real), 1)
        positions = np.maximum(filled.cumsum(1)[:, slots:] - 1, 0)
        logits, caches = model._step(
            Tensor(ids), Tensor(positions), Tensor(_unseen(filled, slots)), ms.mutable(caches)
        )
        filled = filled[:, -slots:]
        new[:, index] = np.where(ended, ids[:, -1], ops.cast(logits, ms.float32).asnumpy().argmax(1))
        ids, real = new[:, index : index + 1].copy(), np.ones((batch, 1), bool)
        ended = np.isin(new[:, index], [] if eos_token_id is None else eos_token_id)
        if ended.all():
            new[:, index:] = ids
            break
    return Tensor(np.concatenate((prompt, new), 1))


def _unseen(filled: np.ndarray, slots: int) -> np.ndarray:
    """A token sees the real tokens before it, and itself, so that no softmax is empty."""
    keys = np.arange(filled.shape[1])
    own = keys[slots:, None]
    return (keys > own) | ((keys < own) & ~filled[:, None])


def _checked_prompt(input_ids: Any, attention_mask: Any, vocab_size: int) -> tuple[np.ndarray, np.ndarray]:
    prompt = _as_array(input_ids)
    if prompt.ndim != 2 or prompt.size == 0:
        raise ValueError(f"generate: input_ids has shape {list(prompt.shape)}, but needs [B, S], not empty")
    if prompt.dtype not in (np.int32, np.int64):
        raise TypeError(f"generate: input_ids has dtype {prompt.dtype}, but needs int32 or int64")
    real = np.ones(prompt.shape, bool) if attention_mask is None else _as_array(attention_mask) != 0
    if real.shape != prompt.shape or not real.any(1).all():
        raise ValueError(
            f"generate: attention_mask needs shape {list(prompt.shape)}, and a token in every row"
        )
    if (outside := prompt[real & ((prompt < 0) | (prompt >= vocab_size))]).size:
        raise ValueError(f"generate: input_ids holds {outside[0]}, but needs ids from 0 to {vocab_size - 1}")
    return prompt, real


def _as_array(values: Any) -> np.ndarray:
    return values.asnumpy() if isinstance(values, Tensor) else np.asarray(values)
