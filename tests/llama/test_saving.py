"""The families' configs, and the folder that `save_pretrained` leaves, as transformers reads them."""

import json
import os
import shutil
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
import safetensors.numpy
from mindspore import nn

from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

from ..samples.chat_model import byte_tokenizer
from .models import SIZES, distance, their_model, tiny, token_ids, weights

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
load = LlamaForCausalLM.from_pretrained
FULL, SLIDING = "full_attention", "sliding_attention"
LARGE = {**SIZES, "hidden_size": 128, "num_attention_heads": 64, "num_hidden_layers": 30}
del LARGE["num_key_value_heads"], LARGE["max_position_embeddings"]


def edit(path, **changes):
    Path(path).write_text(json.dumps({**json.loads(Path(path).read_text()), **changes}))


def contents(folder):
    return {str(x.relative_to(folder)): x.read_bytes() for x in Path(folder).rglob("*") if x.is_file()}


def chat_folder(folder, **changes):
    tiny(vocab_size=260, eos_token_id=1, **changes).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    transformers.GenerationConfig(eos_token_id=[1, 7], max_new_tokens=5).save_pretrained(folder)


def as_they_read(values):
    config = transformers.AutoConfig.for_model(**values)
    with torch.device("meta"):
        layers = transformers.AutoModelForCausalLM.from_config(config).model.layers
    attention = layers[0].self_attn
    windows = tuple(
        getattr(x.self_attn, "sliding_window", getattr(config, "sliding_window", None)) for x in layers
    )
    biases = [x.bias is not None for x in (attention.k_proj, attention.o_proj, layers[0].mlp.up_proj)]
    sizes = attention.head_dim, config.num_key_value_heads, config.max_position_embeddings
    return config, (windows, *biases, hasattr(attention, "q_norm"), *sizes)


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True}),
        ("mistral", {"attention_bias": True}),
        ("mistral", {"sliding_window": None, "num_key_value_heads": 4}),
        ("qwen2", {"attention_bias": True, "sliding_window": 8}),
        ("qwen2", {"use_sliding_window": True}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": None, "num_key_value_heads": None}),
        ("qwen3", {"use_sliding_window": True, "max_window_layers": 0, "attention_bias": True}),
        ("qwen3", {"use_sliding_window": True, "sliding_window": 8, "layer_types": [SLIDING, FULL] * 15}),
    ],
)
def test_a_family_is_read_and_written_as_transformers_reads_it(family, keys):
    values = {"model_type": family, **LARGE, **keys}
    theirs, expected = as_they_read(values)
    ours = LlamaConfig.from_config(values)
    sizes = ours.head_dim, ours.num_key_value_heads, ours.max_position_embeddings
    assert (ours.windows, ours.qkv_bias, ours.o_bias, ours.mlp_bias, ours.qk_norm, *sizes) == expected
    assert LlamaConfig.from_config(theirs).windows == ours.windows
    assert as_they_read(ours.to_dict())[1] == expected
    assert LlamaConfig.from_config(json.loads(json.dumps(ours.to_dict()))) == ours


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model_type": "mistral", "layer_types": [FULL, SLIDING]}, "layer_types is .* does not support"),
        ({"model_type": "qwen2", "layer_types": [FULL, SLIDING]}, "needs a sliding_window"),
        ({"model_type": "qwen3", "layer_types": ["linear_attention"] * 2}, "for each layer"),
        ({"model_type": "qwen3", "layer_types": [SLIDING], "use_sliding_window": True}, "for each layer"),
        ({"model_type": "mistral", "sliding_window": 0}, "sliding_window is 0"),
        ({"model_type": "qwen2", "mlp_bias": True}, "model_type 'qwen2' does not have"),
    ],
)
def test_what_a_family_lacks_is_named(keys, message):
    with pytest.raises(ValueError, match=message):
        LlamaConfig.from_config({**SIZES, **keys}, **keys)


@pytest.mark.parametrize(("family", "window"), [("mistral", 3), ("qwen2", None), ("qwen3", 3)])
def test_a_saved_family_gives_transformers_our_logits(family, window):
    model, ids = tiny(model_type=family, sliding_window=window), token_ids(2, 7)
    model.save_pretrained("model")
    theirs = their_model("model")
    assert type(theirs).__name__ == f"{family.title()}ForCausalLM"
    theirs.save_pretrained("back")
    expected = theirs(torch.tensor(ids)).logits.detach().numpy()
    np.testing.assert_allclose(load("back")(ms.Tensor(ids)).asnumpy(), expected, atol=2e-5)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("stored", ["rope_scaling", "rope_parameters"])
@pytest.mark.parametrize("given", ["rope_scaling", "rope_parameters"])
def test_an_override_replaces_the_scaling_in_either_spelling(stored, given):
    values = {**SIZES, stored: {"rope_type": "linear", "factor": 4, "rope_theta": 500}}
    for scaling in (None, {"rope_type": "dynamic", "factor": 2}):
        config = LlamaConfig.from_config(values, **{given: scaling})
        assert (config.rope_theta, config.rope_scaling) == (500, scaling)
    config = LlamaConfig.from_config(values, rope_theta=7)
    assert (config.rope_theta, config.rope_scaling) == (7, {"rope_type": "linear", "factor": 4})
    assert LlamaConfig.from_config(values, **{given: {"rope_theta": 9}}).rope_theta == 9


def test_a_tied_checkpoint_may_hold_only_its_head():
    model = tiny(tie_word_embeddings=True)
    model.save_pretrained("model")
    pytest.importorskip("safetensors.torch").save_model(their_model("model"), "head")
    os.replace("head", "model/model.safetensors")
    assert "model.embed_tokens.weight" not in safetensors.numpy.load_file("model/model.safetensors")
    assert distance(weights(load("model")), weights(model)) == 0


def test_the_folder_serves_in_a_pipeline_after_its_source_is_gone():
    def answer(folder):
        return transformers.pipeline("text-generation", folder)(
            [{"role": "user", "content": "hi"}], do_sample=False
        )

    chat_folder("source")
    Path("source/additional_chat_templates").mkdir()
    Path("source/additional_chat_templates/other.jinja").write_text("{{ messages }}")
    model, expected, files = load("source"), answer("source"), contents("source")
    shutil.rmtree("source")
    model.save_pretrained("saved")
    assert answer("saved") == expected and contents("saved").keys() == files.keys()
    assert transformers.GenerationConfig.from_pretrained("saved").eos_token_id == [1, 7]


def test_stop_tokens():
    chat_folder("model")
    assert load("model").stop_tokens == [1, 7] and load("model", eos_token_id=9).stop_tokens == [9]
    Path("model/generation_config.json").write_text("{")
    with pytest.raises(ValueError, match=r"generation_config\.json is not valid JSON"):
        load("model")
    assert tiny().stop_tokens == [] and tiny(eos_token_id=0).stop_tokens == [0]


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2"])
def test_token_ids_that_a_config_leaves_out_are_those_of_transformers(family):
    theirs, keys = transformers.AutoConfig.for_model(family), {**SIZES, "model_type": family}
    for ours in (LlamaConfig(**keys), LlamaConfig.from_config(keys)):
        assert (ours.bos_token_id, ours.eos_token_id) == (theirs.bos_token_id, theirs.eos_token_id)
    assert LlamaConfig.from_config({**keys, "eos_token_id": None}).eos_token_id is None


def test_generation_settings_are_those_of_transformers_and_changes_are_saved():
    tiny(eos_token_id=4).save_pretrained("model")
    os.remove("model/generation_config.json")
    edit("model/config.json", repetition_penalty=1.5, suppress_tokens=[3], top_k=None)
    model, theirs = load("model"), their_model("model").generation_config
    assert model.generation_config == {key: getattr(theirs, key) for key in model.generation_config}
    assert model.generation_config.keys() == {
        "bos_token_id",
        "eos_token_id",
        "repetition_penalty",
        "suppress_tokens",
    }
    assert load("model", repetition_penalty=1.2).generation_config["repetition_penalty"] == 1.2
    model.generation_config["eos_token_id"] = [4, np.int64(5)]
    model.save_pretrained("model")
    theirs = their_model("model").generation_config
    assert model.stop_tokens == theirs.eos_token_id == [4, 5] and theirs.repetition_penalty == 1.5


def test_numbers_are_written_as_numbers():
    chat_folder("model")
    edit(
        "model/config.json",
        rope_scaling={"type": "yarn", "factor": "2.0", "truncate": "False"},
        vocab_size="260",
    )
    edit("model/generation_config.json", eos_token_id="7", top_k="5", do_sample="true", stop_strings=["1"])
    load("model").save_pretrained("model")
    config, generation = (
        json.loads(Path("model", x).read_text()) for x in ("config.json", "generation_config.json")
    )
    assert (config["rope_scaling"]["factor"], config["rope_scaling"]["truncate"]) == (2, False)
    assert [generation[key] for key in ("eos_token_id", "top_k", "do_sample", "stop_strings")] == [
        7,
        5,
        True,
        ["1"],
    ]
    tiny(rope_scaling={"rope_type": "linear", "factor": np.float32(2)}).save_pretrained("model")
    assert their_model("model").config.rope_parameters["factor"] == 2


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_dtype_rounds_as_pytorch_does(dtype):
    model = tiny()
    edges = [1 + 2**-8, 1 + 3 * 2**-8, -(1 + 2**-11), np.inf, np.nan, 1e-40, -0.0, 6e4]
    model.model.norm.weight.set_data(ms.Tensor(edges * 4, ms.float32))
    before = weights(model)
    model.save_pretrained("model", dtype=getattr(ms, dtype))
    for name, stored in transformers.AutoModelForCausalLM.from_pretrained("model").named_parameters():
        expected = torch.tensor(before[name]).to(getattr(torch, dtype))
        torch.testing.assert_close(stored.data, expected, rtol=0, atol=0, equal_nan=True)
    np.testing.assert_equal(weights(model), before)


def with_adapter(model):
    mlp = model.model.layers[0].mlp
    mlp.up_proj = nn.SequentialCell(mlp.up_proj, nn.Dense(44, 44))


@pytest.mark.parametrize(
    ("change", "dtype", "message"),
    [
        (with_adapter, None, "could not be loaded again: model.layers.0.mlp.up_proj.weight is missing"),
        (
            lambda model: setattr(model, "lm_head", nn.Dense(32, 60, has_bias=False)),
            None,
            r"has shape \[60, 32\]",
        ),
        (lambda model: setattr(model, "lm_head", nn.Dense(32, 50)), None, "lm_head.bias has no place"),
        (lambda model: model.model.norm.weight.set_data(ms.Tensor([1e5] * 32)), ms.float16, "holds 100000"),
        (lambda model: None, ms.int8, "dtype is"),
    ],
)
def test_a_refused_save_writes_nothing(change, dtype, message):
    model = tiny()
    change(model)
    with pytest.raises((ValueError, TypeError), match=message):
        model.save_pretrained("model", dtype=dtype)
    assert not os.listdir()


def test_a_tied_model_with_a_head_of_its_own_is_saved_untied():
    model = tiny(tie_word_embeddings=True)
    model.lm_head = nn.Dense(32, 50, has_bias=False)
    model.save_pretrained("model")
    assert distance(weights(load("model")), weights(model)) == 0


def test_a_subclass_with_another_constructor_is_saved():
    class Small(LlamaForCausalLM):
        def __init__(self):
            super().__init__(LlamaConfig(**SIZES))

    Small().save_pretrained("model")
    assert load("model").config == LlamaConfig(**SIZES)


def test_a_save_over_another_checkpoint_is_whole_at_every_step_and_leaves_nothing_of_it(monkeypatch):
    chat_folder("new")
    chat_folder("old", seed=3)
    their_model("old").save_pretrained("target", max_shard_size="40KB")
    for name in ("tokenizer.json", "added_tokens.json", "notes.txt"):
        Path("target", name).write_text("{}")
    model, copies = load("new"), []

    def copying(function):
        def call(*args, **kwargs):
            copies.append(shutil.copytree("target", f"killed-{len(copies)}"))
            return function(*args, **kwargs)

        return call

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "rmdir"):
            patch.setattr(Path, name, copying(getattr(Path, name)))
        model.save_pretrained("target")
    assert contents("target").keys() == {*contents("new"), "notes.txt"} and len(copies) > 10
    assert distance(weights(load(copies[0])), weights(load("old"))) == 0
    for folder in copies[1:]:
        found = load(folder)
        assert (
            distance(weights(found), weights(model)) == 0
            and found._origin.tokenizer == model._origin.tokenizer
        )
        found.save_pretrained(folder)
        assert contents(folder).keys() == contents("target").keys()


@pytest.mark.parametrize("folder", ["fresh", "source", "another"])
def test_a_tokenizer_that_the_user_saved_for_this_model_stays(folder):
    chat_folder("source")
    tiny(seed=3).save_pretrained("another")
    model, tokenizer = load("source"), transformers.AutoTokenizer.from_pretrained("source")
    tokenizer.add_tokens("<new>")
    tokenizer.save_pretrained(folder)
    for _ in range(2):
        model.save_pretrained(folder)
        assert "<new>" in Path(folder, "tokenizer.json").read_text()
