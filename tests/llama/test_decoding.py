"""`generate` and `stream` on small models."""

import functools
import json
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops.llama import KVCache, LlamaConfig, LlamaForCausalLM, cache
from ms_custom_ops.llama.sampling import Sampler
from ms_custom_ops.runtime.recorder import Recorder

from .models import (
    FAMILIES,
    SIZES,
    seeded,
    their_model,
    their_results,
    their_tokens,
    their_twin,
    tiny,
    token_ids,
    train,
)

PROMPTS = token_ids(3, 6)
LENGTHS = np.array([[6], [1], [4]])
LEFT = (np.arange(6) >= 6 - LENGTHS).astype(int)


def theirs(model, count, **options):
    return their_tokens(their_twin(model), PROMPTS, count, LEFT, **options)


def test_rows_at_different_positions_equal_transformers(mode):
    model = tiny()
    expected = theirs(model, 12)
    for _ in range(2):
        np.testing.assert_array_equal(
            model.generate(ms.Tensor(PROMPTS), 12, attention_mask=LEFT).asnumpy(), expected
        )


@pytest.fixture
def launches(monkeypatch):
    """The operators that the cells have launched in decoding. A replayed step launches none."""
    names, kernel = [], Recorder._kernel
    monkeypatch.setattr(Recorder, "_kernel", lambda *args: names.append(args[1]) or kernel(*args))
    return names


@pytest.mark.parametrize(
    "changes",
    [
        {"attention_bias": True, "mlp_bias": True, "pad_token_id": 7},
        {"rope_scaling": {"type": "linear", "factor": 2}},
        *FAMILIES.values(),
    ],
)
def test_later_tokens_replay_the_first_step_and_equal_transformers(changes, launches):
    model = tiny(**changes)
    np.testing.assert_array_equal(model.generate(PROMPTS, 9, attention_mask=LEFT).asnumpy(), theirs(model, 9))
    assert launches.count("lookup") == 2
    assert ("rms_norm_rope_qk" in launches) == model.config.qk_norm != ("rope_qk" in launches)


def test_a_loop_of_the_callers_replays_too(launches):
    model, held, logits = tiny(), KVCache(), []
    for part in np.s_[:2, 2:3, 3:4, 4:5, 5:]:
        logits.append(model(ms.Tensor(PROMPTS[:, part].copy()), cache=held))
    expected = their_results(their_twin(model), PROMPTS)[0]
    np.testing.assert_allclose(np.hstack([x.asnumpy() for x in logits]), expected, atol=2e-5)
    assert launches.count("lookup") == 2


def test_a_cache_that_grows_keeps_its_tokens(launches, monkeypatch):
    monkeypatch.setattr(cache, "SPARE_SLOTS", 2)
    model = tiny()
    np.testing.assert_array_equal(
        model.generate(PROMPTS, 20, attention_mask=LEFT).asnumpy(), theirs(model, 20)
    )
    assert launches.count("lookup") == 4


def test_a_float16_model_equals_transformers():
    model = seeded(LlamaForCausalLM(LlamaConfig(**SIZES), dtype=ms.float16))
    np.testing.assert_array_equal(model.generate(PROMPTS, 4, attention_mask=LEFT).asnumpy(), theirs(model, 4))


def test_a_class_that_someone_has_patched_runs_at_every_step(monkeypatch):
    model, original, calls = tiny(num_hidden_layers=1), mco.RMSNorm.construct, []
    counted = functools.wraps(original)(lambda *args: calls.append(1) or original(*args))
    monkeypatch.setattr(mco.RMSNorm, "construct", counted)
    model.generate(PROMPTS, 4)
    assert len(calls) == 3 * 4


class Contrary(LlamaForCausalLM):
    def construct(self, input_ids, **options):
        return -super().construct(input_ids, **options)


class OnlyForTraining(LlamaForCausalLM):
    def construct(self, input_ids, labels):
        return 2 * super().construct(input_ids, labels)


class Forgetful(LlamaForCausalLM):
    def construct(self, input_ids, **options):
        return super().construct(input_ids)


def test_a_subclass_with_its_own_construct_is_used_or_named():
    twin = their_twin(tiny())
    twin.lm_head.register_forward_hook(lambda _cell, _inputs, logits: -logits)
    output = Contrary.from_pretrained("model").generate(PROMPTS, 5)
    np.testing.assert_array_equal(output.asnumpy(), their_tokens(twin, PROMPTS, 5))
    for kind in (OnlyForTraining, Forgetful):
        with pytest.raises(TypeError, match=f"{kind.__name__}.construct cannot be used for decoding"):
            kind.from_pretrained("model").generate(PROMPTS, 5)


def test_generating_follows_training(mode):
    model = tiny(num_hidden_layers=1)
    before = model.generate(PROMPTS, 4, attention_mask=LEFT).asnumpy()
    train(model, [PROMPTS] * 2, ms.nn.SGD(model.trainable_params(), 0.5))
    after = model.generate(PROMPTS, 4, attention_mask=LEFT).asnumpy()
    assert (after != before).any()
    np.testing.assert_array_equal(after, theirs(model, 4))


def test_generating_inside_a_loss_adds_no_gradient():
    model = tiny(num_hidden_layers=1)
    fixed = model.generate(PROMPTS, 2)
    weight = [model.lm_head.weight]
    expected = ms.grad(lambda: model(fixed, fixed), None, weight)()
    (actual,) = ms.grad(lambda: model(*[model.generate(PROMPTS, 2)] * 2), None, weight)()
    np.testing.assert_array_equal(actual.asnumpy(), expected[0].asnumpy())


@pytest.mark.parametrize("backend", ["reference", "emulator"])
def test_other_backends_equal_transformers(backend):
    model = tiny(backend, num_hidden_layers=1, **FAMILIES["mistral"])
    np.testing.assert_array_equal(model.generate(PROMPTS, 5, attention_mask=LEFT).asnumpy(), theirs(model, 5))


def test_a_16_bit_cell_keeps_its_cache(mode):
    model = tiny(num_hidden_layers=1)
    expected, held, lengths = theirs(model, 4), KVCache(), []
    model.to_float(ms.float16).model.register_forward_pre_hook(lambda _, x: lengths.append(x[0].shape[1]))
    output = model.generate(PROMPTS, 4, attention_mask=LEFT, cache=held)
    np.testing.assert_array_equal(output.asnumpy(), expected)
    assert lengths == [6, 1, 1, 1] and held.length == 9
    assert [x.dtype for x in held.buffers()] == [ms.float16] * 2


def test_longrope_past_its_original_length_equals_the_forward_pass():
    factors = {
        "short_factor": [1, 1, 1, 1],
        "long_factor": [3, 5, 7, 9],
        "original_max_position_embeddings": 8,
    }
    model, ids = tiny(rope_scaling={"type": "longrope", **factors}), PROMPTS
    twin = their_twin(model)
    for _ in range(8):
        ids = their_tokens(twin, ids, 1)
    np.testing.assert_array_equal(model.generate(PROMPTS, 8).asnumpy(), ids)


@pytest.mark.parametrize(
    ("backend", "switch", "fused"), [("cpu", None, True), ("emulator", None, False), ("cpu", False, False)]
)
def test_where_decoding_fuses_the_projections(backend, switch, fused, launches):
    model = tiny(backend, num_hidden_layers=1)
    model.model.layers[0].mlp.fuse_projections = switch
    model.generate(PROMPTS, 2)
    assert ("linear_swiglu" in launches) == fused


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


def test_a_window_counts_padding_between_tokens_as_the_forward_pass_does():
    model, mask = tiny(**FAMILIES["mistral"]), np.array([[1, 1, 0, 0, 1]] * 3)
    ids = np.array([[5, 8, 0, 0, 13], [7, 1, 0, 0, 2], [30, 31, 0, 0, 32]])
    output = model.generate(ids, 4, attention_mask=mask).asnumpy()
    np.testing.assert_array_equal(output, their_tokens(their_twin(model), ids, 4, mask))
    logits = model(ms.Tensor(ids), attention_mask=ms.Tensor(mask)).asnumpy()
    np.testing.assert_array_equal(output[:, 5], logits[:, -1].argmax(1))


def with_settings(**settings):
    """Our model and theirs, from a checkpoint with that generation_config.json."""
    tiny().save_pretrained("model")
    Path("model/generation_config.json").write_text(json.dumps(settings))
    return LlamaForCausalLM.from_pretrained("model"), their_model("model")


def test_the_checkpoints_settings_are_the_defaults():
    plain = their_tokens(their_twin(tiny()), PROMPTS, 12)
    first, second = plain[:2, 6].tolist()
    for settings in [
        {"repetition_penalty": 1.5},
        {"no_repeat_ngram_size": 1},
        {"no_repeat_ngram_size": 2},
        {"suppress_tokens": [first, second, 999]},
        {"begin_suppress_tokens": [first]},
        {"eos_token_id": [first, second], "pad_token_id": 3},
        {"eos_token_id": first, "min_new_tokens": 2},
        {"eos_token_id": first, "min_length": 7},
    ]:
        model, twin = with_settings(**settings, use_cache=True, num_beams=1, bad_words_ids=None)
        expected = their_tokens(twin, PROMPTS, 12)
        assert not np.array_equal(expected, plain), settings
        np.testing.assert_array_equal(model.generate(PROMPTS, 12).asnumpy()[:, : expected.shape[1]], expected)


def test_an_argument_overrides_the_checkpoint():
    model, twin = with_settings(do_sample=True, temperature=5.0, repetition_penalty=1.5, max_new_tokens=7)
    assert model.generate(PROMPTS, seed=0).tolist() != model.generate(PROMPTS, seed=1).tolist()
    expected = their_tokens(twin, PROMPTS, 7, do_sample=False, repetition_penalty=1.0)
    np.testing.assert_array_equal(
        model.generate(PROMPTS, do_sample=False, repetition_penalty=1).asnumpy(), expected
    )
    assert model.generate(PROMPTS, max_length=9).shape == (3, 9)
    assert with_settings(max_length=4096)[0].generate(PROMPTS).shape == (3, 65)  # as many as fit


@pytest.mark.parametrize(("key", "value", "off"), [("num_beams", 4, 1), ("stop_strings", ["."], [])])
def test_a_setting_that_we_lack_is_named(key, value, off):
    model, _ = with_settings(**{key: value})
    with pytest.raises(ValueError, match=f"{key} is .*, a setting that this model lacks"):
        model.generate(PROMPTS, 1)
    assert model.generate(PROMPTS, 1, **{key: off}).shape == (3, 7)


def test_a_row_that_has_ended_repeats_its_last_token():
    model = tiny()
    end = int(theirs(model, 3)[0, -1])
    expected = theirs(model, 8, eos_token_id=end, pad_token_id=end)
    np.testing.assert_array_equal(
        model.generate(PROMPTS, 8, attention_mask=LEFT, eos_token_id=end).asnumpy(), expected
    )
    np.testing.assert_array_equal(model.generate(PROMPTS[:1], 8, eos_token_id=[end]).asnumpy(), expected[:1])


def test_a_stream_ends_at_the_checkpoints_stop_token_and_has_a_cache_of_its_own():
    expected = their_tokens(their_twin(tiny()), PROMPTS[:1], 8)[0, 6:].tolist()
    Path("model/generation_config.json").write_text(json.dumps({"eos_token_id": [expected[4]]}))
    model, ended = LlamaForCausalLM.from_pretrained("model"), expected[: expected.index(expected[4]) + 1]
    assert [ids.asnumpy().item() for ids in model.stream(PROMPTS[:1], 8)] == ended
    assert model.generate(PROMPTS[:1], 8)[0, 6:].tolist() == ended + ended[-1:] * (8 - len(ended))
    streams = [model.stream(PROMPTS[row : row + 1], 8, eos_token_id=None) for row in (0, 1)]
    assert [int(first[0]) for first, _ in zip(*streams, strict=True)] == expected


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "min_p"),
    [(3, None, None, None), (0.5, 7, None, None), (2, 20, 0.8, None), (1, 99, 0, None), (2, 0, 1, 0.2)],
)
def test_tokens_are_drawn_with_the_chances_that_transformers_gives(temperature, top_k, top_p, min_p):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    logits = np.random.default_rng(0).normal(0, 2, (1, 80)).astype(np.float32)
    scores = torch.tensor(logits).double() / temperature
    scores = transformers.TopKLogitsWarper(50 if top_k is None else top_k or 80)(None, scores)
    scores = transformers.TopPLogitsWarper(1 if top_p is None else top_p)(None, scores)
    scores = transformers.MinPLogitsWarper(min_p or 0)(None, scores)
    chances = scores.softmax(1).numpy()[0]
    settings = {"do_sample": True, "temperature": temperature, "top_k": top_k, "top_p": top_p, "min_p": min_p}
    drawn = Sampler("generate", tiny(), {**settings, "seed": 0, "eos_token_id": None}, 1)(
        np.repeat(logits, 10000, 0), [[0]] * 10000, 0
    )
    assert chances[drawn].all()
    np.testing.assert_allclose(np.bincount(drawn, minlength=80) / 10000, chances, atol=0.015)


def test_a_seed_repeats_a_sample():
    model = tiny(num_hidden_layers=1)

    def sample(**options):
        return model.generate(PROMPTS, 8, do_sample=True, **options).asnumpy().tolist()

    assert sample(seed=1) == sample(seed=1) != sample(seed=2) and sample() != sample()
    assert sample(top_k=1) == their_tokens(their_twin(model), PROMPTS, 8).tolist()
    with pytest.warns(UserWarning, match="need do_sample=True"):
        model.generate(PROMPTS, 1, temperature=0.5)
    model.lm_head.weight.set_data(model.lm_head.weight * np.nan)
    with pytest.raises(FloatingPointError, match="logits are not finite"):
        sample()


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
        ({"attention_mask": LEFT * [1, 1, 1, 1, 2, 2]}, "numbers several documents"),
        ({"cache": ()}, "cache has type tuple, but needs to be a KVCache"),
        ({"temprature": 0.5}, "temprature is 0.5, a setting that this model lacks"),
        ({"max_new_tokens": -1}, "max_new_tokens is -1"),
        ({"temperature": 0}, "temperature is 0"),
        ({"top_k": -1}, "top_k is -1"),
        ({"top_p": 1.5}, "top_p is 1.5"),
        ({"seed": 0.5}, "seed is 0.5"),
        ({"eos_token_id": "</s>"}, "eos_token_id is '</s>'"),
        ({"max_new_tokens": 60}, "6 tokens and 60 new ones do not fit the model's 64 positions"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tiny().stream(**{"input_ids": PROMPTS, "max_new_tokens": 2, **arguments})
