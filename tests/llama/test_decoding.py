"""`generate` on small models."""

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops.ops import dispatch

from .models import their_model, their_tokens, tiny, token_ids

PROMPTS = token_ids(3, 6)
LENGTHS = np.array([[6], [1], [4]])
LEFT = (np.arange(6) >= 6 - LENGTHS).astype(int)


def theirs(model, count, **options):
    model.save_pretrained("model")
    return their_tokens(their_model("model"), PROMPTS, count, LEFT, **options)


def test_rows_at_different_positions_equal_transformers(mode):
    model = tiny()
    expected = theirs(model, 12)
    for _ in range(2):
        np.testing.assert_array_equal(
            model.generate(ms.Tensor(PROMPTS), 12, attention_mask=LEFT).asnumpy(), expected
        )
    assert len(model._step.compile_cache) == (2 if mode == "graph" else 0)  # the prompt's, and every token's


@pytest.mark.parametrize(
    ("backend", "switch", "in_training", "in_decoding"),
    [
        ("cpu", None, False, True),
        ("emulator", None, False, False),
        ("cpu", False, False, False),
        ("cpu", True, True, True),
    ],
)
def test_where_the_projections_are_fused(backend, switch, in_training, in_decoding, monkeypatch):
    model, names, find = tiny(backend, num_hidden_layers=1), [], dispatch._find
    model.model.layers[0].mlp.fuse_projections = switch
    monkeypatch.setattr(dispatch, "_find", lambda name, *rest: names.append(name) or find(name, *rest))
    model(ms.Tensor(PROMPTS))
    assert ("linear_swiglu" in names) == in_training
    names.clear()
    model.generate(PROMPTS, 1)
    assert ("linear_swiglu" in names) == in_decoding


def test_a_length_dependent_scaling_equals_transformers():
    model = tiny(rope_scaling={"type": "dynamic", "factor": 8}, max_position_embeddings=8)
    np.testing.assert_array_equal(
        model.generate(PROMPTS, 12, attention_mask=LEFT).asnumpy(), theirs(model, 12)
    )


def test_padding_may_be_on_the_right_and_hold_anything():
    model = tiny()
    padded = np.where(
        LEFT[:, ::-1], [np.roll(row, n) for row, n in zip(PROMPTS, LENGTHS[:, 0], strict=True)], -1
    )
    output = model.generate(padded.astype(np.int32), 5, attention_mask=LEFT[:, ::-1]).asnumpy()
    assert output.dtype == np.int32
    np.testing.assert_array_equal(output, np.concatenate((padded, theirs(model, 5)[:, 6:]), 1))


def test_a_row_that_has_ended_repeats_its_last_token():
    model = tiny()
    end = int(theirs(model, 3)[0, -1])
    expected = theirs(model, 8, eos_token_id=end, pad_token_id=end)
    np.testing.assert_array_equal(
        model.generate(PROMPTS, 8, attention_mask=LEFT, eos_token_id=end).asnumpy(), expected
    )
    np.testing.assert_array_equal(model.generate(PROMPTS[:1], 8, eos_token_id=[end]).asnumpy(), expected[:1])


def test_no_new_tokens_and_the_last_position():
    model = tiny(num_hidden_layers=1, max_position_embeddings=8)
    np.testing.assert_array_equal(model.generate(PROMPTS, 0).asnumpy(), PROMPTS)
    np.testing.assert_array_equal(model.generate(PROMPTS, 3, attention_mask=LEFT).asnumpy(), theirs(model, 3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input_ids": [1, 2]}, r"shape \[2\], but needs \[B, S\]"),
        ({"input_ids": [[]]}, "not empty"),
        ({"input_ids": [[1.0]]}, "dtype float64"),
        ({"input_ids": [[50]]}, "holds 50, but needs ids from 0 to 49"),
        ({"attention_mask": [[1]]}, r"attention_mask needs shape \[3, 6\]"),
        ({"attention_mask": 0 * LEFT}, "a token in every row"),
        ({"max_new_tokens": -1}, "max_new_tokens is -1"),
        ({"max_new_tokens": 60}, "6 tokens and 60 new ones do not fit the model's 64 positions"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tiny().generate(**{"input_ids": PROMPTS, **arguments})
