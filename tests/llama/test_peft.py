"""Adapters on the model, against peft in both directions."""

import os

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

from .models import distance, their_model, tiny, token_ids, weights
from .test_saving import chat_folder, contents, edit

torch, peft = pytest.importorskip("torch"), pytest.importorskip("peft")
load = LlamaForCausalLM.from_pretrained
IDS = token_ids(2, 7)


@pytest.fixture(autouse=True)
def _base(_clean_state):
    tiny(attention_bias=True).save_pretrained("base", dtype=ms.bfloat16)


def adapted(folder="base", dtype=ms.float32, size=0.2, **options):
    """As if it had been trained."""
    model, random = load(folder, dtype), np.random.default_rng(2)
    model.add_lora(3, **options)
    for parameter in model.trainable_params():
        parameter.set_data(ms.Tensor(random.normal(0, size, parameter.shape), ms.float32))
    return model


def their_adapter(**options):
    config = peft.LoraConfig(**{"r": 4, "lora_alpha": 6, "init_lora_weights": False, **options})
    model = peft.get_peft_model(their_model("base"), config).eval()
    model.save_pretrained("adapter")
    return model


def logits(model):
    if isinstance(model, torch.nn.Module):
        return model(torch.tensor(IDS)).logits.detach().numpy()
    return model(ms.Tensor(IDS)).asnumpy()


def adapter_grads(model):
    trained = model.set_train().trainable_params()
    grads = ms.grad(model, None, trained)(ms.Tensor(IDS), ms.Tensor(IDS))
    return {x.name: grad.asnumpy() for x, grad in zip(trained, grads, strict=True)}


def their_adapter_grads(model):
    """By our names."""
    model(torch.tensor(IDS), labels=torch.tensor(IDS)).loss.backward()
    return {
        f"{path}.{name}": matrices["default"].weight.grad.numpy()
        for path, layer in model.get_base_model().named_modules()
        if hasattr(layer, "lora_A")
        for name, matrices in (("down", layer.lora_A), ("up", layer.lora_B))
    }


def assert_alike(first, second):
    np.testing.assert_allclose(logits(first), logits(second), atol=2e-5)


@pytest.mark.parametrize(
    ("dtype", "targets", "mode"),
    [(ms.float32, None, "pynative"), ("auto", ["q_proj", "layers.1.mlp.up_proj"], "graph")],
    indirect=["mode"],
)
def test_peft_reads_our_adapter_and_finds_our_gradients(dtype, targets, mode):
    model = adapted(dtype=dtype, alpha=5, targets=targets)
    model.save_adapter("adapter")
    theirs = peft.PeftModel.from_pretrained(their_model("base"), "adapter", is_trainable=True)
    assert_alike(model, theirs)
    grads = adapter_grads(model)
    assert len(grads) == (6 if targets else 28) and distance(grads, their_adapter_grads(theirs)) < 1e-4


@pytest.mark.parametrize(
    "options",
    [
        {"task_type": "CAUSAL_LM", "lora_dropout": 0.1},
        {"target_modules": "all-linear", "use_rslora": True, "exclude_modules": ["k_proj"]},
        {
            "target_modules": r".*\.(o|up)_proj",
            "rank_pattern": {"o_proj": 2},
            "alpha_pattern": {"1.mlp.up_proj": 9},
        },
        {"target_modules": ["gate_proj"], "layers_to_transform": [1]},
    ],
)
def test_we_read_their_adapter_and_write_it_back(options):
    theirs, model = their_adapter(**options), adapted()
    model.load_adapter("adapter")
    assert_alike(model, theirs)
    assert_alike(load("adapter"), theirs)
    model.save_adapter("back")
    assert_alike(their_model("back"), theirs)
    assert LlamaConfig.from_pretrained("back") == model.config


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_dora": True}, "use_dora set to True"),
        ({"bias": "all"}, "bias set to 'all'"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights set to 'pissa'"),
        ({"peft_type": "IA3"}, "peft_type"),
        ({"next_years_option": 1}, "next_years_option"),
        ({"r": 5}, r"has shape \[4, 32\], but needs \[5, 32\]"),
        ({"target_modules": ["q_proj"]}, "v_proj.lora_A.weight has no place"),
    ],
)
def test_what_we_lack_is_named_and_the_model_stays(options, message):
    their_adapter()
    edit("adapter/adapter_config.json", **options)
    model = load("base")
    with pytest.raises(ValueError, match=message):
        model.load_adapter("adapter")
    assert [x.name for x in model.trainable_params()] == list(weights(load("base")))


def test_dropout_goes_both_ways_and_acts_only_in_training():
    theirs = their_adapter(lora_dropout=0.5)
    model = load("adapter")
    assert np.abs(logits(model.set_train()) - logits(theirs)).max() > 0.01
    assert_alike(model.set_train(False), theirs)
    model.load_adapter("adapter", lora_dropout=0)
    assert_alike(model.set_train(), theirs)
    adapted(dropout=0.25).save_adapter("ours")
    assert peft.LoraConfig.from_pretrained("ours").lora_dropout == 0.25


def test_a_new_adapter_is_seeded_changes_nothing_and_reaches_a_compiled_model(graph_mode):
    model, twin = load("base"), load("base")
    before = logits(model)
    for each in (model, twin):
        each.add_lora(2, targets="down_proj", seed=4)
    np.testing.assert_equal(weights(model), weights(twin))
    np.testing.assert_array_equal(logits(model), before)
    theirs = their_adapter()
    model.load_adapter("adapter")
    assert_alike(model, theirs)


def test_merging_into_16_bits_keeps_an_update_that_they_would_round_away():
    model = adapted(dtype="auto", size=3e-3)
    expected = logits(model)
    assert np.abs(expected - logits(load("base"))).max() > 5e-4
    model.merge_lora()
    model.save_pretrained("merged")
    served = pytest.importorskip("transformers").AutoModelForCausalLM.from_pretrained("merged")
    for each in (model, served, load("merged", "auto")):
        np.testing.assert_allclose(logits(each), expected, atol=2e-5)
    assert [x.name for x in model.trainable_params()] == list(weights(load("base")))


def test_a_folder_with_weights_and_an_adapter():
    model = adapted()
    model.save_adapter("base")
    assert_alike(their_model("base"), model)
    assert_alike(load("base"), model)
    adapter = {name: data for name, data in contents("base").items() if name.startswith("adapter")}
    model.merge_lora()
    with pytest.warns(UserWarning, match="moves to adapter-1/"):
        model.save_pretrained("base")
    assert_alike(their_model("base"), model)
    assert contents("base/adapter-1") == adapter


def test_the_tokenizer_and_the_stop_tokens_go_with_an_adapter():
    chat_folder("chat")
    model = adapted("chat")
    model.stop_tokens = [1, 9]
    model.save_adapter("adapter")
    assert contents("adapter")["tokenizer.json"] == contents("chat")["tokenizer.json"]
    other = load("chat")
    other.load_adapter("adapter")
    assert load("adapter").stop_tokens == other.stop_tokens == [1, 9]


def changed(name):
    model = load("base")
    weight = dict(model.parameters_and_names())[name]
    values = weight.asnumpy().copy()
    values.flat[-1] += 1e-5
    weight.set_data(ms.Tensor(values))
    return model


def merged():
    model = adapted()
    model.merge_lora()
    return model


def rounded():
    model = tiny()
    model.save_pretrained("rounded", dtype=ms.bfloat16)
    return model


def overwritten():
    model = load("base")
    tiny(seed=1, attention_bias=True).save_pretrained("base")
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: changed("model.layers.1.mlp.up_proj.weight"), "another model.layers.1.mlp.up_proj.weight"),
        (lambda: changed("model.norm.weight"), "another model.norm.weight"),
        (lambda: load("base", rope_theta=5e5), "another rope_theta"),
        (merged, "base' is not its base"),
        (rounded, "rounded' is not its base"),
        (overwritten, "base' is not its base"),
        (tiny, "its base was never saved"),
    ],
)
def test_an_adapter_is_saved_only_with_its_true_base(make, message):
    model = make()
    model.add_lora(1)
    with pytest.raises(ValueError, match=message):
        model.save_adapter("adapter")
    assert not os.path.exists("adapter")
    model.merge_lora()
    model.save_pretrained("new")
    model.add_lora(1)
    model.save_adapter("adapter")
    assert_alike(load("adapter"), model)


def unfreeze_and_save(model):
    model.model.norm.weight.requires_grad = True
    model.save_adapter("out")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: load("base").add_lora(2, targets=["q_proj", "qproj"]),
            "'qproj' names no projection.* k_proj",
        ),
        (lambda: load("base").add_lora(2, targets=[]), "names no projection"),
        (lambda: adapted().add_lora(2), "has an adapter already"),
        (lambda: load("base").merge_lora(), "has no adapter"),
        (lambda: load("base").save_adapter("out"), "has no adapter"),
        (lambda: adapted().save_pretrained("out"), "Call merge_lora first"),
        (lambda: unfreeze_and_save(adapted()), "model.norm.weight is trainable"),
        (
            lambda: (tiny().save_pretrained("other"), adapted().save_adapter("other")),
            "not the adapter's base",
        ),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not os.path.exists("out")
