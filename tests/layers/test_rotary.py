"""RotaryEmbedding and its scaling types, against transformers and against float64."""

import copy
import json
from types import SimpleNamespace

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from ms_custom_ops import RotaryEmbedding

L = "original_max_position_embeddings"
LONGROPE = {"rope_type": "longrope", "short_factor": [1, 1.5, 1.5, 2], "long_factor": [1, 2, 4, 8], L: 2048}
SCALINGS = {
    "default": {"rope_type": "default"},
    "linear": {"rope_type": "linear", "factor": 4.0},
    "dynamic": {"rope_type": "dynamic", "factor": 4.0},
    "llama3": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        L: 2048,
    },
    "yarn": {"rope_type": "yarn", "factor": 4.0, L: 2048},
    "yarn, factor null": {"rope_type": "yarn", "factor": None, L: 1024},
    "yarn, no original length": {"rope_type": "yarn", "factor": 2.0},
    "yarn, not truncated": {
        "rope_type": "yarn",
        "factor": 4.0,
        L: 2048,
        "truncate": False,
        "beta_fast": 16,
        "beta_slow": 2,
    },
    "yarn, mscale": {"rope_type": "yarn", "factor": 4.0, L: 2048, "mscale": 1.0, "mscale_all_dim": 0.7},
    "longrope": LONGROPE,
    "longrope, factor": {**LONGROPE, "factor": 16.0},
    "longrope, attention_factor": {**LONGROPE, "attention_factor": 1.5},
    "proportional": {"rope_type": "proportional", "factor": 2.0},
}
BASE = {"hidden_size": 16, "num_attention_heads": 2, "max_position_embeddings": 8192}


def tables(layer, positions):
    """cos and sin of each pair, read off by rotating [1, 0] in every pair."""
    positions, pairs = np.array(positions), layer.rotary_dim // 2
    x = np.zeros((*np.atleast_2d(positions).shape, 1, layer.head_dim), np.float32)
    x[..., :pairs] = 1
    q, _ = layer(ms.Tensor(x), ms.Tensor(x), ms.Tensor(positions))
    return q.asnumpy()[:, :, 0, : 2 * pairs]


def their_tables(config, positions):
    torch = pytest.importorskip("torch")
    from transformers.models.phi import modeling_phi as phi  # unlike LLaMA, it has partial rotary

    rotary = phi.PhiRotaryEmbedding(phi.PhiConfig(**copy.deepcopy(config)))
    return np.concatenate(
        [x.numpy()[..., : x.shape[-1] // 2] for x in rotary(torch.ones(1), torch.tensor(positions))], -1
    )


def assert_equals_transformers(layer, config, positions):
    error = np.abs(tables(layer, positions) - their_tables(config, positions))
    assert (error <= 1e-6 + 2e-7 * np.array(positions)[..., None]).all()  # their angles are float32


@pytest.mark.parametrize("partial", [1.0, 0.5])
@pytest.mark.parametrize("spelling", ["old", "legacy type", "new"])
@pytest.mark.parametrize("name", SCALINGS)
def test_equals_transformers(name, spelling, partial):
    scaling, rest = dict(SCALINGS[name]), {"rope_theta": 5e4, "partial_rotary_factor": partial}
    if spelling == "legacy type":
        scaling["type"] = scaling.pop("rope_type")
    rope = (
        {"rope_parameters": {**scaling, **rest}} if spelling == "new" else {"rope_scaling": scaling, **rest}
    )
    config = {**BASE, "hidden_size": int(16 / partial), **rope}
    layer = RotaryEmbedding.from_config(config)
    for longest in (2047, 2048, 8191):
        assert_equals_transformers(layer, config, [[0, 1, 77], [5, 1000, longest]])


@pytest.mark.parametrize("name", ["dynamic", "longrope"])
def test_the_length_is_that_of_each_call(name, mode):
    config = {**BASE, "partial_rotary_factor": 1.0, "rope_scaling": SCALINGS[name]}
    layer = RotaryEmbedding.from_config(config)
    for longest in (16383, 9999, 8192, 8191, 2048, 2047, 3):
        assert_equals_transformers(layer, config, [[0, 1, 77], [5, longest, 2]])
    assert len(layer.compile_cache) == (mode == "graph")


@pytest.mark.parametrize(("extra", "expected"), [({}, 1.138629), ({"attention_factor": 1.0}, 1)])
def test_yarn_factor_is_applied_once(extra, expected, mode):
    layer = RotaryEmbedding(2, scaling={"rope_type": "yarn", "factor": 4, **extra})
    np.testing.assert_allclose(tables(layer, [0]).ravel(), [expected, 0], atol=1e-6)


@pytest.mark.parametrize("scaling", [None, SCALINGS["dynamic"]], ids=["table", "computed"])
def test_angles_are_float64(scaling, mode):
    angles = 131071 * 5e5 ** (-np.arange(64) / 64)
    actual = tables(RotaryEmbedding(128, 131072, 5e5, scaling=scaling), [131071]).ravel()
    np.testing.assert_allclose(actual, np.concatenate((np.cos(angles), np.sin(angles))), atol=1e-7, rtol=0)


@pytest.mark.parametrize("factor", [0.5, 1, 32])
def test_computed_rows_are_exact_at_long_positions(factor):
    """Past the trained length the frequencies themselves are computed, and need some 45 bits."""
    pairs, rng = np.arange(64), np.random.default_rng(0)
    dynamic = RotaryEmbedding(128, 4096, scaling={"type": "dynamic", "factor": factor})
    factors = {"short_factor": [1] * 64, "long_factor": list(factor / 8 + pairs / 7), "attention_factor": 1}
    longrope = RotaryEmbedding(128, 4096, scaling={"type": "longrope", **factors})
    for length in (4097, 4098, 5000, *rng.integers(5000, 2**20, 6), 2**20):
        positions = np.array([length - 1, -77, *rng.integers(0, length, 30)])
        base = 1e4 * (factor * length / 4096 - factor + 1) ** (128 / 126)
        for layer, speeds in (
            (dynamic, base ** (-pairs / 64)),
            (longrope, 1e4 ** (-pairs / 64) / factors["long_factor"]),
        ):
            angles = np.outer(positions, speeds)
            expected = np.concatenate((np.cos(angles), np.sin(angles)), -1)
            np.testing.assert_allclose(tables(layer, positions)[0], expected, atol=1e-7, rtol=0)


def test_a_position_past_int32_is_nan():
    rows = tables(RotaryEmbedding(8, scaling=LONGROPE), [2**31 - 1, 2**31, -(2**40)])[0]
    assert np.isfinite(rows[0]).all() and np.isnan(rows[1:]).all()


@pytest.mark.parametrize("name", ["default", "dynamic", "longrope"])
def test_bad_positions_are_named(name, mode):
    layer, x = RotaryEmbedding(8, scaling=SCALINGS[name]), ms.Tensor(np.ones((1, 1, 1, 8), np.float32))
    with pytest.raises(TypeError, match="positions has dtype float32"):
        layer(x, x, ms.Tensor([0.5]))
    with pytest.raises(ValueError, match=r"positions has shape \[3, 1, 1\]"):
        layer(x, x, ms.Tensor(np.ones((3, 1, 1), np.int32)))


@pytest.mark.parametrize("scaling", [None, SCALINGS["dynamic"]], ids=["table", "computed"])
@pytest.mark.parametrize(
    ("interleaved", "rotated"),
    [(False, [-1.984111, 1.959901, 2.462378, 4.0198]), (True, [-1.14264, 1.922076, 2.959851, 4.0298])],
)
@pytest.mark.parametrize("layout", ["BSHD", "BHSD", "SBHD", "THD"])
def test_layouts_pairings_and_partial_rotary(layout, interleaved, rotated, scaling):
    layer = RotaryEmbedding(6, rotary_dim=4, scaling=scaling, interleaved=interleaved, layout=layout)
    shape = [{"B": 3, "S": 2, "T": 2, "H": 4, "D": 6}[axis] for axis in layout]
    x = ms.Tensor(np.broadcast_to(np.arange(1, 7, dtype=np.float32), shape).copy())
    for y in layer(x, x):
        first, second = np.moveaxis(y.asnumpy(), layout.replace("T", "S").index("S"), 0)
        assert np.abs(first - np.arange(1, 7)).max() == 0 and np.abs(second - [*rotated, 5, 6]).max() < 2e-6


@pytest.mark.parametrize("scaling", [None, SCALINGS["dynamic"]], ids=["table", "computed"])
def test_an_empty_sequence(scaling, mode):
    x = ms.Tensor(np.zeros((2, 0, 3, 8), np.float32))
    assert RotaryEmbedding(8, scaling=scaling)(x, x)[0].shape == x.shape


def test_has_no_parameters_and_serves_any_length(graph_mode):
    layer, any_length = RotaryEmbedding(2), ms.Tensor(shape=[1, None, 1, 2], dtype=ms.float32)
    assert not layer.parameters_dict() and isinstance(layer, nn.Cell)
    layer.set_inputs(any_length, any_length)
    for length in (2, 7):
        x = ms.Tensor(np.tile(np.float32([1, 0]), (1, length, 1, 1)))
        np.testing.assert_allclose(layer(x, x)[0].asnumpy()[0, :, 0, 0], np.cos(range(length)), atol=1e-6)


PARTIAL = {"partial_rotary_factor": 0.5}
BY_LAYER = {
    "rope_parameters": {"full_attention": {"rope_theta": 500}, "sliding_attention": {"rope_theta": 7}}
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("keys", "overrides", "arguments"),
    [
        ({"head_dim": 4}, {}, {"head_dim": 4}),
        ({"head_dim": None, "rope_scaling": None, "rope_theta": None}, {}, {}),
        ({"model_type": "mixtral"}, {}, {"base": 1e6}),
        (PARTIAL, {}, {"rotary_dim": 4}),
        (
            {"rope_parameters": {"rope_theta": 500}, "rope_scaling": SCALINGS["linear"]},
            {},
            {"scaling": SCALINGS["linear"]},
        ),
        (
            {"rope_scaling": {"type": " Linear", "factor": "4"}, "rope_theta": "1e4"},
            {},
            {"scaling": SCALINGS["linear"]},
        ),
        ({"rope_scaling": SCALINGS["yarn"], L: 64}, {}, {"scaling": {**SCALINGS["yarn"], L: 64}}),
        (
            {"model_type": "phi3", L: 2048, "rope_scaling": {**LONGROPE, "rope_type": None, "type": "su"}},
            {},
            {"scaling": LONGROPE},
        ),
        (BY_LAYER, {"layer_type": "sliding_attention"}, {"base": 7}),
        ({"model_type": "llama", "rope_interleaved": False, "partial_rotary_factor": 1}, {}, {}),
        ({"model_type": "novel"}, {"interleaved": True}, {"interleaved": True}),
        ({"model_type": "mistral"}, {"layer_type": "sliding_attention"}, {}),
        ({"model_type": "olmo3"}, {}, {"base": 5e5}),
        ({"model_type": "deepseek_v3", "qk_rope_head_dim": 8, "rope_interleave": None}, {}, {}),
        ({"layer_rope_theta": None, "rope_theta": 7}, {}, {"base": 7}),
        ({}, {"head_dim": 16, "base": 9}, {"head_dim": 16, "base": 9}),
    ],
)
def test_config_rules(keys, overrides, arguments):
    expected = tables(RotaryEmbedding(**{"head_dim": 8, "max_positions": 8192, **arguments}), [3, 900])
    actual = tables(RotaryEmbedding.from_config({**BASE, **keys}, **overrides), [3, 900])
    np.testing.assert_array_equal(actual, expected)


PLAIN, ADJACENT = [-1.984111, 1.959901, 2.462378, 4.0198], [-1.14264, 1.922076, 2.959851, 4.0298]
GEMMA3 = {"model_type": "gemma3_text", "rope_theta": 1e6, "rope_local_base_freq": 1e4}
GEMMA3["rope_scaling"] = {"rope_type": "linear", "factor": 8}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("keys", "layer_type", "expected"),
    [
        ({"model_type": "cohere", "rope_theta": 1e4}, None, ADJACENT),
        ({"model_type": "deepseek_v3", "qk_rope_head_dim": 4, "rope_interleave": True}, None, ADJACENT),
        ({"model_type": "gpt_neox", "rotary_pct": 0.5}, None, [-1.14264, 1.922076, 3, 4]),
        (
            {"model_type": "gpt_neox", "rotary_pct": 1, "rotary_emb_base": 100},
            None,
            [-1.984111, 1.590675, 2.462378, 4.179683],
        ),
        (GEMMA3, "sliding_attention", PLAIN),
        (GEMMA3, "full_attention", [0.618173, 1.9995, 3.101268, 4.00025]),
        (
            {"model_type": "hunyuan_v1_dense", "rope_scaling": {"type": "dynamic", "alpha": 10}},
            None,
            [-1.984111, 1.995999, 2.462378, 4.001998],
        ),
        ({"model_type": "glm"}, None, [-1.14264, 1.922076, 3, 4]),
    ],
)
def test_a_model_gets_its_own_rotation(keys, layer_type, expected, nested):
    config = {"head_dim": 4, "max_position_embeddings": 2, **keys}
    config = {"model_type": "llava", "text_config": config} if nested else config
    x = ms.Tensor([[[[1.0, 2, 3, 4]]]])
    y, _ = RotaryEmbedding.from_config(config, layer_type=layer_type)(x, x, ms.Tensor([1]))
    np.testing.assert_allclose(y.asnumpy().ravel(), expected, atol=2e-6)


@pytest.mark.parametrize(
    ("keys", "message", "arguments"),
    [
        ({"model_type": "novel"}, "'novel' is not known.* State interleaved", {}),
        ({"model_type": "llama", **PARTIAL}, "does not use partial_rotary_factor", {}),
        ({"model_type": "llama", "rope_parameters": PARTIAL}, "does not use partial_rotary_factor", {}),
        ({"rope_parameters": {"rope_theta": 500}, "rope_theta": 7}, "does not use rope_theta", {"base": 500}),
        ({"rotary_pct": 0.5, "rope_interleaved": True}, "does not use rotary_pct, rope_interleaved", {}),
        (
            {"no_rope_layers": [1, 0], "attn_config": {"rope_theta": 5}},
            "no_rope_layers, attn_config.rope",
            {},
        ),
        ({"rope_scaling": {"type": "dynamic", "factor": 1, "alpha": 9}}, "'dynamic' does not use alpha", {}),
        ({"model_type": "qwen2", "rope_scaling": {"mrope_section": [2, 1, 1]}}, "not use mrope_section", {}),
        ({"text_config": BASE, "rope_theta": 7}, "does not use rope_theta outside text_config", {}),
    ],
)
def test_nothing_is_passed_over_in_silence(keys, message, arguments):
    with pytest.warns(UserWarning, match=message):
        layer = RotaryEmbedding.from_config({**BASE, **keys})
    np.testing.assert_allclose(
        tables(layer, [900]), tables(RotaryEmbedding(8, **arguments), [900]), atol=1e-7
    )


@pytest.mark.parametrize(
    ("keys", "layer_type", "message"),
    [
        (GEMMA3, None, "layer_type is None, but needs one of: full_attention, sliding_attention"),
        (GEMMA3, "local", "layer_type is 'local', but needs one of: full_attention, sliding_attention"),
        ({"layer_types": ["full_attention"] * 2}, "sliding_attention", "needs one of: full_attention$"),
        ({"model_type": "cohere2"}, "full_attention", "full_attention layers have no RoPE"),
    ],
)
def test_a_bad_layer_type_is_named(keys, layer_type, message):
    with pytest.raises(ValueError, match=message):
        RotaryEmbedding.from_config({**BASE, **keys}, layer_type=layer_type)


def test_a_config_may_be_an_object_a_file_or_a_folder(tmp_path):
    config = {**BASE, "rope_theta": 500.0}
    (tmp_path / "config.json").write_text(json.dumps(config))
    theirs = pytest.importorskip("transformers").LlamaConfig(**config)
    for source in (SimpleNamespace(**config), theirs, "config.json", tmp_path):
        np.testing.assert_array_equal(
            tables(RotaryEmbedding.from_config(source), [9]), tables(RotaryEmbedding(8, base=500), [9])
        )


def test_yarn_reaches_its_scaled_length():
    assert (
        RotaryEmbedding.from_config({**BASE, "rope_scaling": {"type": "yarn", "factor": 4}}).max_positions
        == 32768
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rope_scaling": {"type": "ntk"}}, "type is 'ntk', but needs one of: default, linear"),
        ({"rope_scaling": {"factor": 2}}, "rope_type is None"),
        ({"rope_scaling": {"type": "linear"}}, "'linear': the key factor is missing"),
        ({"rope_scaling": {"type": "yarn"}}, "'yarn': the key factor is missing"),
        ({"rope_scaling": {"type": "llama3", "factor": 8}}, "the key low_freq_factor is missing"),
        ({"rope_scaling": {**LONGROPE, "long_factor": [1, 2]}}, "long_factor is .* a list of 4"),
        ({"rope_scaling": {"type": "linear", "factor": 0}}, "factor is 0, but needs to be a positive number"),
        ({"rope_scaling": "yarn"}, "rope_scaling is 'yarn', but needs to be a JSON object"),
        ({"rope_theta": "10,000"}, "rope_theta is '10,000'"),
        ({"head_dim": 7}, "head_dim is 7, but needs to be even"),
        ({"partial_rotary_factor": 1.5}, "rotary_dim is 12"),
        ({"hidden_size": None}, "the key hidden_size is missing"),
        ({"max_position_embeddings": 10**9}, "pass the limit of 134217728"),
        ({"model_type": "nanochat"}, "nanochat rotates in the opposite direction"),
        ({"model_type": "falcon", "alibi": True}, "does not support this model's alibi"),
        ({"layer_rope_theta": [1e4, 0, 5e5]}, "layer_rope_theta .* Choose one with base="),
        ({"rope_scaling": {"mrope_section": [2, 2, 2]}}, "sections is .* to add up to the 4 rotated pairs"),
        ({"rope_scaling": {"mrope_section": [2, 2]}}, "mrope_section is .* a list of 3 whole numbers"),
        (BY_LAYER, "layer_type is None, but needs one of: full_attention, sliding_attention"),
    ],
)
def test_a_bad_config_is_named(keys, message):
    with pytest.raises(ValueError, match=message):
        RotaryEmbedding.from_config({**BASE, **keys})


def test_a_bad_call_is_named(mode):
    layer, x = RotaryEmbedding(8, 4), ms.Tensor(np.ones((1, 5, 2, 8), np.float32))
    with pytest.raises(ValueError, match="5 positions, but max_positions is 4"):
        layer(x, x)
    with pytest.raises(ValueError, match=r"shape \[1, 5, 2, 8\], but needs BSHD with D = 4"):
        RotaryEmbedding(4)(x, x)
    with pytest.raises(ValueError, match="layout is 'BSD'"):
        RotaryEmbedding(8, layout="BSD")
    assert layer(x[:, :4], x[:, :4])[0].shape == (1, 4, 2, 8)


def test_deepseek_v4s_layers_that_compress_have_their_own_rope():
    scaling = {"type": "yarn", "factor": 4, "original_max_position_embeddings": 8}
    sizes = {"head_dim": 16, "qk_rope_head_dim": 4, "max_position_embeddings": 32}
    config = {"model_type": "deepseek_v4", **sizes, "compress_rope_theta": 400, "rope_scaling": scaling}
    q = ms.Tensor(np.ones((1, 3, 1, 16), np.float32))
    layers = {
        "sliding_attention": {},
        "heavily_compressed_attention": {"base": 400, "scaling": {**scaling, "attention_factor": 1}},
    }
    for layer_type, own in layers.items():
        turned, _ = RotaryEmbedding.from_config(config, layer_type=layer_type)(q, q)
        last, _ = RotaryEmbedding(4, 32, interleaved=True, **own)(q[..., :4], q[..., :4])
        np.testing.assert_array_equal(turned.asnumpy()[..., 12:], last.asnumpy())
        assert (turned.asnumpy()[..., :12] == 1).all()
    with pytest.raises(ValueError, match="needs one of: main, compress"):
        RotaryEmbedding.from_config(config)
