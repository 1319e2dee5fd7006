"""The checks of the model's arguments, made at each eager call, and once when a graph compiles."""

import numbers
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import Tensor

from .._mindspore import AtCompileTime, records_gradients


class _Described(NamedTuple):
    """A Tensor. A graph gives -1 for a length that it does not know yet, and [-2] for an unknown rank."""

    shape: list[int]
    dtype: Any


def _check(ids: Any, labels: Any, positions: Any, attention_mask: Any, count: Any, keep: Any) -> bool:
    _require_integers("input_ids", ids)
    if not _fits(ids.shape, [-1, -1]) or 0 in ids.shape:
        raise _wrong_shape("input_ids", ids, "[B, S], not empty")
    shape = ids.shape if len(ids.shape) == 2 else [-1, -1]
    if labels is not None:
        _require_integers("labels", labels)
    if attention_mask is not None and not isinstance(attention_mask, _Described):
        raise _wrong_type("attention_mask", attention_mask, "a Tensor")
    for name, each in (("labels", labels), ("attention_mask", attention_mask)):
        if each is not None and not _fits(each.shape, shape):
            raise _wrong_shape(name, each, f"{shape}, like input_ids")
    if positions is not None:
        _require_integers("positions", positions)
        if not any(_fits(positions.shape, needed) for needed in (shape, shape[1:], [1, shape[1]])):
            raise _wrong_shape("positions", positions, f"{shape}, like input_ids, or one row for all")
    if count is not None:
        _check_count(count, labels)
    if not isinstance(keep, int) or keep < 0 or (keep and labels is not None):
        raise ValueError(
            f"LlamaForCausalLM: logits_to_keep is {keep!r:.80}, but needs to be a count, and 0 with labels"
        )
    return True


def _check_count(count: Any, labels: Any) -> None:
    if labels is None:
        raise ValueError("LlamaForCausalLM: num_items_in_batch divides the loss, so it needs labels")
    if isinstance(count, _Described):
        if not (_fits(count.shape, []) or _fits(count.shape, [1])):
            raise _wrong_shape("num_items_in_batch", count, "one element")
    elif not isinstance(count, numbers.Real) or not float(count) >= 0:
        raise ValueError(f"LlamaForCausalLM: num_items_in_batch is {count!r:.80}, but needs to be a count")


def _require_integers(name: str, value: Any) -> None:
    if not isinstance(value, _Described) or value.dtype not in (ms.int32, ms.int64):
        raise _wrong_type(name, value, "an int32 or int64 Tensor")


def _fits(shape: list[int], needed: list[int]) -> bool:
    return shape == [-2] or (
        len(shape) == len(needed) and all(a == b or -1 in (a, b) for a, b in zip(shape, needed, strict=True))
    )


def _wrong_type(name: str, value: Any, needs: str) -> TypeError:
    kind = value.dtype if isinstance(value, _Described) else type(value).__name__
    return TypeError(f"LlamaForCausalLM: {name} has type {kind}, but needs to be {needs}")


def _wrong_shape(name: str, value: _Described, needs: str) -> ValueError:
    return ValueError(f"LlamaForCausalLM: {name} has shape {value.shape}, but needs {needs}")


def _of_value(value: Any) -> Any:
    return _Described(list(value.shape), value.dtype) if isinstance(value, Tensor) else value


def _of_description(given: dict[str, Any]) -> Any:
    if isinstance(given["dtype"], ms.dtype.TensorType):
        return _Described(list(given["shape"]), given["dtype"].element_type())
    return given["value"]


# check_arguments(input_ids, labels, positions, attention_mask, num_items_in_batch, logits_to_keep)
check_arguments = AtCompileTime(
    "check_llama_arguments",
    lambda *args: _check(*map(_of_value, args)),
    lambda *args: _check(*map(_of_description, args)),
)


def require_float_dtype(dtype: Any) -> None:
    if dtype not in (ms.float32, ms.float16, ms.bfloat16):
        raise TypeError(f"LlamaForCausalLM: dtype is {dtype!r}, but needs ms.float32, float16 or bfloat16")


def require_known_ids(caller: str, ids: np.ndarray, count: int) -> None:
    if (outside := ids[(ids < 0) | (ids >= count)]).size:
        raise ValueError(f"{caller}: input_ids holds {outside[0]}, but needs ids from 0 to {count - 1}")


def _check_ids(ids: Tensor, count: int) -> None:
    """In a training step the host must not wait for an NPU. Ids that are there already become NaN instead."""
    if ids.device == "CPU" or not records_gradients():
        require_known_ids("LlamaForCausalLM", ids.asnumpy(), count)


check_ids_if_eager = AtCompileTime("check_token_values", _check_ids, lambda *_: True)


def checked_prompt(caller: str, input_ids: Any, mask: Any, vocab_size: int) -> tuple[np.ndarray, ...]:
    """The ids; the same with 0 where padding holds no id of the vocabulary; and which are no padding."""
    prompt = _as_array(input_ids)
    if prompt.ndim != 2 or prompt.size == 0:
        raise ValueError(f"{caller}: input_ids has shape {list(prompt.shape)}, but needs [B, S], not empty")
    if prompt.dtype not in (np.int32, np.int64):
        raise TypeError(f"{caller}: input_ids has dtype {prompt.dtype}, but needs int32 or int64")
    mask = np.ones(prompt.shape, bool) if mask is None else _as_array(mask)
    if mask.shape != prompt.shape:
        raise ValueError(f"{caller}: attention_mask needs shape {list(prompt.shape)}")
    if len(np.unique(mask[mask != 0])) > 1:
        raise ValueError(
            f"{caller}: attention_mask numbers several documents, but here it needs only 0 and 1"
        )
    require_known_ids(caller, prompt[mask != 0], vocab_size)
    return prompt, prompt * ((prompt >= 0) & (prompt < vocab_size)), mask != 0


def _as_array(values: Any) -> np.ndarray:
    return np.array(values.asnumpy() if isinstance(values, Tensor) else values)
