"""`generate` and `stream` on small models."""

import functools
import json
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM, decoding, step
from ms_custom_ops.llama.sampling import Sampler
from ms_custom_ops.ops import dispatch

from .models import FAMILIES, SIZES, seeded, their_results, their_tokens, their_twin, tiny, token_ids, train

PROMPTS = token_ids(3, 6)
LENGTHS = np.array([[6], [1], [4]])
LEFT = (np.arange(6) >= 6 - LENGTHS).astype(int)
ONE_MODE_BY_DEFAULT = ["pynative", pytest.param("graph", marks=pytest.mark.slow)]  # both compile the step


def theirs(model, count, **options):
    return their_tokens(their_twin(model), PROMPTS, count, LEFT, **options)


@pytest.fixture
def through_cells(monkeypatch):
    """As for a model with an adapter, or on an NPU."""
    monkeypatch.setattr(decoding, "is_as_built", lambda _: False)


@pytest.fixture(params=["direct", "through_cells"])
def either_way(request):
    if request.param == "through_cells":
        request.getfixturevalue(request.param)


def test_rows_at_different_positions_equal_transformers(mode, either_way):
    model = tiny()
    expected = theirs(model, 12)
    for _ in range(2):
        np.testing.assert_array_equal(
            model.generate(ms.Tensor(PROMPTS), 12, attention_mask=LEFT).asnumpy(), expected
        )


@pytest.fixture
def launches(monkeypatch):
    """The operators that Python has looked up: at each eager call, and while a graph compiles."""
    names, find = [], dispatch._find
    monkeypatch.setattr(dispatch, "_find", lambda name, *rest: names.append(name) or find(name, *rest))
    return names


@pytest.mark.parametrize("fused", [None, False])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"attention_bias": True, "mlp_bias": True},
        {"rope_scaling": {"type": "linear", "factor": 2}},
        *FAMILIES.values(),
    ],
)
def test_a_model_as_built_compiles_nothing_and_has_the_logits_of_transformers(changes, fused, launches):
    model, real = tiny(**changes), np.ones(PROMPTS.shape, bool)
    model.model.layers[0].mlp.fuse_projections = fused
    model.generate(PROMPTS, 2)
    assert not launches
    cache, positions = decoding.DirectCache(model, real), real.cumsum(1) - 1
    logits = [cache.extend(PROMPTS[:, a:b], positions[:, a:b]) for a, b in [(0, 3), (3, 4), (4, 5), (5, 6)]]
    expected = their_results(their_twin(model), PROMPTS)[0]
    np.testing.assert_allclose(np.stack(logits, 1), expected[:, 2:], atol=2e-5)


def test_a_float16_model_as_built_equals_transformers(launches):
    model = seeded(LlamaForCausalLM(LlamaConfig(**SIZES), dtype=ms.float16))
    np.testing.assert_array_equal(model.generate(PROMPTS, 4, attention_mask=LEFT).asnumpy(), theirs(model, 4))
    assert not launches


def test_a_class_that_someone_has_patched_is_not_passed_over(monkeypatch):
    model, original = tiny(num_hidden_layers=1), mco.RMSNorm.construct
    assert decoding.is_as_built(model)
    monkeypatch.setattr(mco.RMSNorm, "construct", functools.wraps(original)(lambda *args: original(*args)))
    assert not decoding.is_as_built(model)


def test_a_stream_keeps_the_memory_of_weights_that_are_replaced_under_it():
    model = tiny(num_hidden_layers=1)
    expected, tokens = theirs(model, 4), model.stream(PROMPTS, 4, attention_mask=LEFT)
    next(tokens), next(tokens)
    for seed in (1, 2):
        seeded(model, seed)
    np.testing.assert_array_equal(np.column_stack([ids.asnumpy() for ids in tokens]), expected[:, -2:])


def test_after_the_first_call_no_length_compiles_again_and_new_weights_count(mode, through_cells, launches):
    model = tiny(num_hidden_layers=1)
    model.generate(token_ids(1, 4), 1)
    assert launches
    launches.clear()
    twin = their_twin(seeded(model.set_train(), 5))
    for length, count in [(1, 3), (9, 2), (30, 25)]:
        ids = token_ids(1, length)
        np.testing.assert_array_equal(model.generate(ids, count).asnumpy(), their_tokens(twin, ids, count))
    assert not launches


@pytest.mark.parametrize("mode", ONE_MODE_BY_DEFAULT, indirect=True)
def test_generating_follows_training(mode, either_way):
    model = tiny(num_hidden_layers=1)
    before = model.generate(PROMPTS, 4, attention_mask=LEFT).asnumpy()
    train(model, [PROMPTS] * 2, ms.nn.SGD(model.trainable_params(), 0.5))
    after = model.generate(PROMPTS, 4, attention_mask=LEFT).asnumpy()
    assert (after != before).any()
    np.testing.assert_array_equal(after, theirs(model, 4))


def test_a_request_past_the_fixed_cache_compiles_nothing_more(through_cells, launches, monkeypatch):
    monkeypatch.setattr(step, "FIXED_SLOTS", 8)
    model = tiny(num_hidden_layers=1)
    model.generate(PROMPTS, 1)
    launches.clear()
    np.testing.assert_array_equal(model.generate(PROMPTS, 5, attention_mask=LEFT).asnumpy(), theirs(model, 5))
    assert not launches


def test_the_cache_is_written_in_place():
    model, real = tiny(num_hidden_layers=1), np.ones((1, 5), bool)
    cache = step.Cache(model, real)
    keys = cache.buffers[0].asnumpy()  # a view of the tensor's memory
    cache.extend(PROMPTS[:1, :3], np.arange(3)[None])
    assert np.flatnonzero(keys.any((0, 2, 3))).tolist() == [0, 1, 2]


@pytest.mark.parametrize("family", FAMILIES)
def test_other_families_equal_transformers(family, either_way):
    model = tiny(**FAMILIES[family])
    np.testing.assert_array_equal(model.generate(PROMPTS, 9, attention_mask=LEFT).asnumpy(), theirs(model, 9))


@pytest.mark.parametrize("backend", ["reference", "emulator"])
def test_other_backends_equal_transformers(backend):
    model = tiny(backend, num_hidden_layers=1, **FAMILIES["mistral"])
    np.testing.assert_array_equal(model.generate(PROMPTS, 5, attention_mask=LEFT).asnumpy(), theirs(model, 5))


@pytest.mark.parametrize("mode", ONE_MODE_BY_DEFAULT, indirect=True)
def test_a_16_bit_cell_keeps_its_cache(mode):
    model = tiny(num_hidden_layers=1)
    expected = theirs(model, 4)
    output = model.to_float(ms.float16).generate(PROMPTS, 4, attention_mask=LEFT)
    np.testing.assert_array_equal(output.asnumpy(), expected)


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
    ("backend", "switch", "in_training", "in_decoding"),
    [
        ("cpu", None, False, True),
        ("emulator", None, False, False),
        ("cpu", False, False, False),
        ("cpu", True, True, True),
    ],
)
def test_where_the_projections_are_fused(backend, switch, in_training, in_decoding, through_cells, launches):
    model, names = tiny(backend, num_hidden_layers=1), launches
    model.model.layers[0].mlp.fuse_projections = switch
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


def test_a_stream_ends_at_the_checkpoints_stop_token_and_has_a_cache_of_its_own():
    expected = their_tokens(their_twin(tiny()), PROMPTS[:1], 8)[0, 6:].tolist()
    Path("model/generation_config.json").write_text(json.dumps({"eos_token_id": [expected[4]]}))
    model, ended = LlamaForCausalLM.from_pretrained("model"), expected[: expected.index(expected[4]) + 1]
    assert [ids.asnumpy().item() for ids in model.stream(PROMPTS[:1], 8)] == ended
    assert model.generate(PROMPTS[:1], 8, eos_token_id="auto")[0, -1] == expected[4]
    streams = [model.stream(PROMPTS[row : row + 1], 8, eos_token_id=None) for row in (0, 1)]
    assert [int(first[0]) for first, _ in zip(*streams, strict=True)] == expected


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"), [(1, None, None), (0.5, 7, None), (2, 20, 0.8), (1, 99, 0)]
)
def test_tokens_are_drawn_with_the_chances_that_transformers_gives(temperature, top_k, top_p):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    logits = np.random.default_rng(0).normal(0, 2, (1, 50)).astype(np.float32)
    scores = torch.tensor(logits).double() / temperature
    scores = transformers.TopKLogitsWarper(top_k or 50)(None, scores)
    scores = transformers.TopPLogitsWarper(1 if top_p is None else top_p)(None, scores)
    chances = scores.softmax(1).numpy()[0]
    drawn = Sampler("generate", True, temperature, top_k, top_p, 0)(np.repeat(logits, 10000, 0))
    assert chances[drawn].all()
    np.testing.assert_allclose(np.bincount(drawn, minlength=50) / 10000, chances, atol=0.015)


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
