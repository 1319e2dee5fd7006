"""A KVCache that the caller holds."""

import copy

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops.llama import KVCache, LlamaBlock, LlamaConfig, decoding

from .models import FAMILIES, SIZES, seeded, their_results, their_tokens, their_twin, tiny, token_ids, train

IDS = token_ids(2, 9)
PARTS = [slice(0, 4), slice(4, 5), slice(5, 6), slice(6, 9)]
LONGROPE = {"type": "longrope", "short_factor": [1] * 4, "long_factor": [3, 5, 7, 9]}


def appended(model, cache, parts, **tensors):
    def part_of(part):
        given = {name: ms.Tensor(x[:, part]) for name, x in tensors.items()}
        return model(ms.Tensor(IDS[:, part]), cache=cache, **given).asnumpy()

    return np.concatenate([part_of(part) for part in parts], 1)


@pytest.fixture
def read(monkeypatch):
    """How many tokens each pass has read. `read.cache` is a cache to use."""

    class Counts(list):
        cache = KVCache()

    counts, original = Counts(), decoding._read
    monkeypatch.setattr(decoding, "_read", lambda *args: counts.append(args[3]) or original(*args))
    return counts


def test_appended_tokens_have_the_logits_of_the_whole_text(mode, read):
    model = tiny(**FAMILIES["qwen2"])
    expected = their_results(their_twin(model), IDS)[0]
    np.testing.assert_allclose(appended(model, read.cache, PARTS), expected, atol=2e-5)
    assert read == [4, 1, 1, 3] and read.cache.length == 9
    assert ms.get_context("mode") == (ms.GRAPH_MODE if mode == "graph" else ms.PYNATIVE_MODE)


def test_padding_and_documents_last_from_call_to_call():
    model, twin = tiny(), their_twin(tiny())
    mask = np.array([[0, 0, 0, 0, 0, 1, 1, 1, 1], [1, 1, 0, 1, 1, 1, 1, 0, 1]], bool)
    alone = [their_results(twin, ids[None])[0][0] for ids in np.split(IDS[mask], [4])]
    logits = appended(model, KVCache(), PARTS, attention_mask=mask)
    np.testing.assert_allclose(logits[mask], np.concatenate(alone), atol=2e-5)
    logits = appended(model, KVCache(), PARTS, positions=np.array([[0, 1, 2, 3, 4, 0, 1, 2, 3]]))
    np.testing.assert_allclose(logits[:, 5:], their_results(twin, IDS[:, 5:])[0], atol=2e-5)


def test_a_conversation_reads_only_its_new_tokens(read):
    model, twin, text = tiny(), their_twin(tiny()), IDS[:1]
    for turn in range(3):
        expected = their_tokens(twin, text, 3)
        np.testing.assert_array_equal(model.generate(text, 3, cache=read.cache).asnumpy(), expected)
        text = np.hstack((expected, token_ids(1, 4, seed=turn)))
    assert read == [9, 1, 1] + [5, 1, 1] * 2

    read.clear()
    edited = np.hstack((text[:, :6], text[:, 6:10] // 2 + 1))
    for ids in (edited, edited, IDS):  # a shorter prefix, all of it, and another batch
        output = model.generate(ids, 2, cache=read.cache)
        np.testing.assert_array_equal(output.asnumpy(), their_tokens(twin, ids, 2))
    assert read == [4, 1, 1, 1, 9, 1]


def change_one_element(parameter, index):
    values = parameter.asnumpy().copy()
    values[index] += 0.5
    ms.ops.assign(parameter, ms.Tensor(values))  # in place, as an optimiser does


CHANGES = {
    "another model": lambda model: tiny(seed=3, num_hidden_layers=3, num_key_value_heads=4),
    "the same weights in another model": lambda model: tiny(),
    "a step": lambda model: train(model, [IDS], ms.nn.SGD(model.trainable_params(), 0.1)),
    "one weight": lambda model: change_one_element(model.model.layers[0].self_attn.q_proj.weight, (9, 9)),
    "one embedding": lambda model: change_one_element(model.model.embed_tokens.weight, (IDS[0, 1], 2)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_generate_reads_a_cache_of_other_weights_again(change, read):
    model = tiny()
    appended(model, read.cache, PARTS[:1])
    changed = CHANGES[change](model)
    model = changed if isinstance(changed, ms.nn.Cell) else model
    output = model.generate(IDS, 2, cache=read.cache).asnumpy()
    np.testing.assert_array_equal(output, their_tokens(their_twin(model), IDS, 2))
    assert read == [4, 9, 1]


def test_generate_goes_on_from_a_call_of_the_model(read):
    model = tiny()
    appended(model, read.cache, PARTS[:1])
    output = model.generate(IDS, 2, cache=read.cache).asnumpy()
    np.testing.assert_array_equal(output, their_tokens(their_twin(model), IDS, 2))
    assert read == [4, 5, 1]


@pytest.mark.parametrize("seed", [0, 3])
def test_a_loop_reads_the_cache_of_another_model_again(seed, read):
    appended(tiny(), read.cache, PARTS[:1])
    model = tiny(seed=seed)
    expected = their_results(their_twin(model), IDS)[0][:, 4:]
    np.testing.assert_allclose(appended(model, read.cache, PARTS[1:]), expected, atol=2e-5)
    assert read == [4, 5, 1, 3]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_independent(duplicate, read):
    model, other = tiny(), np.hstack((IDS[:, :5], IDS[::-1, 5:]))
    appended(model, read.cache, PARTS[:2])
    caches, twin = (read.cache, duplicate(read.cache)), their_twin(model)
    for end in (6, 7):
        for ids, cache in zip((IDS, other), caches, strict=True):
            logits = model(ms.Tensor(ids[:, end - 1 : end].copy()), cache=cache).asnumpy()
            np.testing.assert_allclose(logits, their_results(twin, ids[:, :end])[0][:, -1:], atol=2e-5)
    assert read == [4, 1, 1, 1, 1, 1]


def test_two_models_may_take_turns_with_one_cache():
    models, cache = [tiny(), tiny(seed=3)], KVCache()
    streams = [model.stream(IDS, 4, cache=cache) for model in models]
    tokens = np.array([[ids.asnumpy() for ids in step] for step in zip(*streams, strict=True)])
    for index, model in enumerate(models):
        np.testing.assert_array_equal(tokens[:, index].T, their_tokens(their_twin(model), IDS, 4)[:, -4:])


@pytest.mark.parametrize(
    "changes",
    [
        {"rope_scaling": {**LONGROPE, "original_max_position_embeddings": 5}},
        {"rope_scaling": {"type": "dynamic", "factor": 8}, "max_position_embeddings": 5},
    ],
    ids=["longrope", "dynamic"],
)
def test_keys_that_were_turned_for_another_length_are_not_used(changes):
    model, cache = tiny(**changes), KVCache()
    expected = their_results(their_twin(model), IDS)[0]
    np.testing.assert_allclose(appended(model, cache, PARTS)[:, 6:], expected[:, 6:], atol=2e-5)
    model.generate(IDS[:, :3], 1, cache=cache)
    expected = their_results(their_twin(model), IDS[:, :4])[0]
    np.testing.assert_allclose(appended(model, cache, [slice(3, 4)]), expected[:, 3:], atol=2e-5)


def test_an_interrupted_call_leaves_the_cache_usable():
    def interrupt(_cell, inputs):
        if inputs[0].shape[1] == 5:
            raise KeyboardInterrupt

    model, cache = tiny(), KVCache()
    appended(model, cache, PARTS[:1])
    handle = model.model.layers[1].register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        appended(model, cache, [slice(4, 9)])
    handle.remove()
    expected = their_results(their_twin(model), IDS)[0][:, 4:]
    np.testing.assert_allclose(appended(model, cache, PARTS[1:]), expected, atol=2e-5)


def test_a_model_that_repeats_a_layer():
    model = tiny()
    model.model.layers.append(model.model.layers[0])
    np.testing.assert_allclose(appended(model, KVCache(), PARTS), model(ms.Tensor(IDS)).asnumpy(), atol=2e-5)


HIDDEN = ms.Tensor(np.random.default_rng(0).normal(size=(2, 9, 32)), ms.float32)


def blocks():
    return [seeded(LlamaBlock(LlamaConfig(**SIZES, **FAMILIES["mistral"])), seed) for seed in (0, 1)]


def test_blocks_share_a_cache_in_a_loop_of_the_callers(mode):
    (first, second), cache = blocks(), KVCache()
    outputs = [second(first(HIDDEN[:, part], cache=cache), None, cache).asnumpy() for part in PARTS]
    np.testing.assert_allclose(np.concatenate(outputs, 1), second(first(HIDDEN)).asnumpy(), atol=5e-5)


def test_misuse_is_named():
    model, (block, other), cache, ids = tiny(), blocks(), KVCache(), ms.Tensor(IDS)
    block(HIDDEN, cache=cache)
    with pytest.raises(ValueError, match="blocks filled this cache"):
        model(ids, cache=cache)
    with pytest.raises(ValueError, match="other layers filled it"):
        other(HIDDEN[:, :1], cache=cache)
    cache.clear()
    model(ids, cache=cache)
    with pytest.raises(ValueError, match="other layers filled it"):
        model.model.layers[0](HIDDEN, cache=cache)
    with pytest.raises(ValueError, match="it holds 2 rows, but the batch has 1"):
        model(ids[:1], cache=cache)
    with pytest.raises(ValueError, match="69 tokens do not fit the model's 64 positions"):
        model(ms.Tensor(token_ids(2, 60)), cache=cache)
    with pytest.raises(ValueError, match="its logits have no gradient"):
        ms.grad(lambda: model(ids, cache=KVCache()), None, [model.lm_head.weight])()

    def step(ids):
        return model(ids, cache=cache)

    with pytest.raises(TypeError, match="cannot be used inside a compiled function"):
        ms.jit(step)(ids)
    assert cache.length == 9
