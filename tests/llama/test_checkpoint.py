"""Checkpoints and configs: as others write them, damaged, absurd, and interrupted."""

import json
import os
import shutil
from pathlib import Path

import huggingface_hub
import mindspore as ms
import numpy as np
import pytest
import safetensors.numpy
from mindspore import nn

from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

from .models import SIZES, distance, their_model, tiny, token_ids, weights

CONFIG, WEIGHTS = Path("model/config.json"), Path("model/model.safetensors")
INDEX = Path("model/model.safetensors.index.json")
NORM = "model.norm.weight"


@pytest.fixture(autouse=True)
def saved(_clean_state):
    model = tiny()
    model.save_pretrained("model")
    return weights(model)


def load(**options):
    return LlamaForCausalLM.from_pretrained("model", **options)


def edit_config(**changes):
    CONFIG.write_text(json.dumps({**json.loads(CONFIG.read_text()), **changes}))


def edit_weights(changes):
    arrays = {**safetensors.numpy.load_file(WEIGHTS), **changes}
    safetensors.numpy.save_file({name: x for name, x in arrays.items() if x is not None}, WEIGHTS)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_shards_from_transformers_behind_links_as_in_the_hub_cache(dtype, tied):
    tiny(tie_word_embeddings=tied, rope_theta=500).save_pretrained("first")
    theirs = their_model("first").to(getattr(pytest.importorskip("torch"), dtype))
    theirs.save_pretrained("blobs", max_shard_size="10KB")
    Path("snapshot").mkdir()
    for file in Path("blobs").iterdir():
        Path("snapshot", file.name).symlink_to(".." / file)
    assert len(list(Path("snapshot").glob("*.safetensors"))) > 2
    model = LlamaForCausalLM.from_pretrained(Path("snapshot"))
    assert (
        distance(weights(model), {name: x.detach().float().numpy() for name, x in theirs.named_parameters()})
        == 0
    )
    assert [x.name for x in model.get_parameters()] == list(weights(model))
    assert model.config == tiny(tie_word_embeddings=tied, rope_theta=500).config


def test_float16_runs_and_is_saved_as_it_is():
    model, ids = load(dtype=ms.float16), ms.Tensor(token_ids(1, 5))
    np.testing.assert_allclose(model(ids).asnumpy(), load()(ids).asnumpy(), atol=0.05)
    model.save_pretrained("model")
    assert safetensors.numpy.load_file(WEIGHTS)[NORM].dtype == np.float16


def test_torch_dtype_is_the_dtype():
    for given in (ms.float16, "float16", pytest.importorskip("torch").float16):
        assert {x.dtype for x in load(torch_dtype=given).get_parameters()} == {ms.float16}
    with pytest.raises(TypeError, match="dtype is auto, but torch_dtype is float16"):
        load(dtype="auto", torch_dtype=ms.float16)


def test_a_weight_too_large_for_the_dtype_is_named():
    edit_weights({NORM: np.full(32, 1e5, np.float32)})
    with pytest.raises(ValueError, match=r"norm\.weight holds 100000, which float16 cannot"):
        load(dtype=ms.float16)


def test_a_wrapped_model_saves_its_own_names(saved):
    model = load()
    nn.SequentialCell([model]).update_parameters_name("outer.")
    model.save_pretrained("model")
    assert safetensors.numpy.load_file(WEIGHTS).keys() == saved.keys()


def test_loading_leaves_later_parameters_to_be_initialised(saved, monkeypatch):
    """With this attribute, a graph under semi_auto_parallel would run on whatever their memory holds."""
    monkeypatch.delattr(ms.Parameter, "init_param", raising=False)
    LlamaForCausalLM.from_pretrained("model")
    assert not hasattr(ms.Parameter, "init_param")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_as_people_save_it(encoding):
    expected = load().config
    edit_config(
        _name_or_path="模型/мой", model_type="LLaMA", hidden_act="SiLU ", hidden_size="32", vocab_size=50.0,
        rms_norm_eps="1e-06", tie_word_embeddings="False", head_dim=None, mlp_bias=None,
        rope_scaling={"rope_type": "Default"}, is_causal=True, alibi="false", exporter_version="1.2",
    )  # fmt: skip
    text = json.dumps(json.loads(CONFIG.read_text()), indent=2, ensure_ascii=False)
    CONFIG.write_text(text, encoding=encoding, newline="\r\n")
    assert load().config == expected


def test_overrides():
    edit_config(attention_dropout=0.1, rope_theta=None, rope_parameters={"rope_theta": 500})
    config = load(attention_dropout=0, rope_scaling={"type": "linear", "factor": 2}).config
    assert (config.rope_theta, config.rope_scaling) == (500, {"rope_type": "linear", "factor": 2})
    assert load(attention_dropout=0, rope_theta=7).config.rope_theta == 7
    with pytest.raises(TypeError, match="torch_type is not one of its keys"):
        load(torch_type=1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gemma"}, "model_type is 'gemma', which this LLaMA does not support"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"attention_dropout": 0.1}, "attention_dropout is 0.1"),
        ({"is_causal": False}, "is_causal is False"),
        ({"final_logit_softcapping": 30}, "final_logit_softcapping is 30"),
        ({"attention_chunk_size": 4}, "attention_chunk_size is 4"),
        ({"auto_map": {"AutoModelForCausalLM": "own.Model"}}, "auto_map is"),
        ({"sliding_window": 8}, "sliding_window is 8"),
        ({"quantization_config": {"bits": 4}}, "quantization_config is"),
        (
            {"rope_scaling": {"type": "linear", "factor": 2}, "partial_rotary_factor": 0.5},
            "partial_rotary_factor",
        ),
        ({"rope_scaling": {"type": "cubic"}}, "type is 'cubic'"),
        ({"hidden_size": None}, "the key hidden_size is missing"),
        ({"hidden_size": 32.5}, "hidden_size is 32.5, but needs to be a whole number"),
        ({"hidden_size": True}, "hidden_size is True"),
        ({"rms_norm_eps": "1,0e-5"}, "rms_norm_eps is '1,0e-5'"),
        ({"mlp_bias": "maybe"}, "mlp_bias is 'maybe', but needs to be true or false"),
        ({"num_key_value_heads": 3}, "num_key_value_heads is 3, but needs to divide"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers is 1000000000, .* limit of 1024"),
        ({"vocab_size": 10**400}, "vocab_size is 1000.* limit of 4194304"),
        ({"vocab_size": 2**22, "hidden_size": 2**17}, "parameters, past the limit"),
        ({"max_position_embeddings": 2**24, "head_dim": 128}, "limit of 134217728 for a table"),
        ({"vocab_size": 2**22, "hidden_size": 2**15}, r"has shape \[50, 32\], but needs \[4194304, 32768\]"),
        ({"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight is missing; .* and 6 more"),
        ({"num_hidden_layers": 1}, "model.layers.1.input_layernorm.weight has no place"),
        ({"tie_word_embeddings": True}, "has its own lm_head.weight"),
    ],
)
def test_a_config_that_cannot_be_used_is_named(changes, message):
    edit_config(**changes)
    with pytest.raises(ValueError, match=message):
        load()


def test_the_constructor_checks_and_completes_a_config():
    config = LlamaConfig(hidden_size=64, num_attention_heads=4)
    assert (config.head_dim, config.num_key_value_heads) == (16, 4)
    with pytest.raises(ValueError, match="hidden_size is 30, but needs to be an even multiple"):
        LlamaConfig(**{**SIZES, "hidden_size": 30})


DAMAGE = {
    "has no config.json": CONFIG.unlink,
    "not valid JSON: .* line 1": lambda: CONFIG.write_text('{"vocab_size": 5,}'),
    "not valid JSON: maximum recursion": lambda: CONFIG.write_text("[" * 10**6),
    "vocab_size is given twice": lambda: CONFIG.write_text('{"vocab_size": 5, "vocab_size": 6}'),
    "needs to hold a JSON object": lambda: CONFIG.write_text("[]"),
    "save it as UTF-8": lambda: CONFIG.write_text('{"name": "模型"}', encoding="gb18030"),
    "larger than the limit of 16 MiB": lambda: os.truncate(CONFIG, 2**30),
    "has neither model.safetensors nor": WEIGHTS.unlink,
    "model.safetensors is truncated": lambda: os.truncate(WEIGHTS, WEIGHTS.stat().st_size - 1),
    "is truncated or damaged": lambda: WEIGHTS.write_bytes(b""),
    "header of 1099511627776 bytes": lambda: WEIGHTS.write_bytes((2**40).to_bytes(8, "little") + b"{}"),
    "Git LFS pointer": lambda: WEIGHTS.write_text("version https://git-lfs.github.com/spec/v1\n"),
    "norm.weight is missing": lambda: edit_weights({NORM: None}),
    "norm.weight has dtype I8": lambda: edit_weights({NORM: np.ones(32, np.int8)}),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(message):
    DAMAGE[message]()
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load()


def test_a_header_that_claims_a_huge_tensor_is_refused():
    header = json.dumps({NORM: {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}).encode()
    WEIGHTS.write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(ValueError, match="truncated or damaged"):
        load()


def test_redundant_tensors_are_accepted(saved):
    edit_config(tie_word_embeddings=True)
    frequencies = {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(4)}
    edit_weights({"lm_head.weight": saved["model.embed_tokens.weight"], **frequencies})
    assert "lm_head.weight" not in weights(load())


@pytest.mark.parametrize(
    "shard", ["../outside", "{here}/outside", "sub/../../outside", "..\\outside", "..", 7]
)
def test_an_index_cannot_point_outside_its_folder(shard, saved, tmp_path):
    WEIGHTS.rename("outside")
    shard = shard.format(here=tmp_path) if isinstance(shard, str) else shard
    INDEX.write_text(json.dumps({"weight_map": dict.fromkeys(saved, shard)}))
    with pytest.raises(ValueError, match="a shard is a file in the same folder"):
        load()


def test_missing_and_overlapping_shards_are_named():
    WEIGHTS.rename("model/one")
    INDEX.write_text(json.dumps({"weight_map": {"a": "one", "b": "two"}}))
    with pytest.raises(FileNotFoundError, match="has no two"):
        load()
    shutil.copy("model/one", "model/two")
    with pytest.raises(ValueError, match="in two shards"):
        load()


def test_the_hubs_options_reach_the_hub(saved, monkeypatch):
    commit, tokens, download = "a" * 40, [], huggingface_hub.snapshot_download
    shutil.copytree("model", f"cache/models--owner--name/snapshots/{commit}")
    Path("cache/models--owner--name/refs").mkdir()
    Path("cache/models--owner--name/refs/v2").write_text(commit)

    def offline(*args, **options):
        assert options["local_files_only"]
        tokens.append(options["token"])
        return download(*args, **options)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    options = {"cache_dir": "cache", "local_files_only": True, "token": "made-up", "revision": "v2"}
    model = LlamaForCausalLM.from_pretrained("owner/name", **options)
    assert distance(weights(model), saved) == 0 and set(tokens) == {"made-up"}
    with pytest.raises(OSError, match="'owner/other' is not a folder, and could not be fetched from the hub"):
        LlamaForCausalLM.from_pretrained("owner/other", **options)


def test_a_path_that_is_no_folder():
    with pytest.raises(FileNotFoundError, match="there is no checkpoint folder"):
        LlamaForCausalLM.from_pretrained("./absent")
    with pytest.raises(NotADirectoryError, match="a checkpoint is the folder"):
        LlamaForCausalLM.from_pretrained(WEIGHTS)


def test_a_save_that_is_killed_at_any_step_leaves_a_whole_checkpoint(saved, monkeypatch):
    """The folder is copied before each call that changes it, which is what a kill there would leave."""
    newer, copies = tiny(seed=5, num_hidden_layers=1), []
    Path("model/tokenizer.json").write_text("kept")

    def copying(function):
        def call(*args, **kwargs):
            copies.append(shutil.copytree("model", f"killed-{len(copies)}"))
            return function(*args, **kwargs)

        return call

    with monkeypatch.context() as patch:
        for owner, name in [
            (safetensors.numpy, "save_file"),
            (Path, "rename"),
            (Path, "replace"),
            (Path, "rmdir"),
        ]:
            patch.setattr(owner, name, copying(getattr(owner, name)))
        newer.save_pretrained("model")
    for folder, expected in zip(copies, [saved] * 2 + [weights(newer)] * 4, strict=True):
        assert distance(weights(LlamaForCausalLM.from_pretrained(folder)), expected) == 0
        tiny().save_pretrained(folder)
        assert sorted(os.listdir(folder)) == [
            "config.json",
            "generation_config.json",
            "model.safetensors",
            "tokenizer.json",
        ]
        assert distance(weights(LlamaForCausalLM.from_pretrained(folder)), saved) == 0


def test_ctrl_c_in_a_save_leaves_the_earlier_checkpoint_and_no_litter(saved, monkeypatch):
    def interrupted(_arrays, path, metadata):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(safetensors.numpy, "save_file", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tiny(seed=5, num_hidden_layers=1).save_pretrained("model")
    assert distance(weights(load()), saved) == 0 and len(os.listdir("model")) == 3
