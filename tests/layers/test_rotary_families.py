"""from_config against the code of every text model in transformers: right, or refused, and never wrong."""

import copy
import functools
import json
import logging
import warnings

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops import RotaryEmbedding
from ms_custom_ops.layers.rotary.config import rotary_arguments
from ms_custom_ops.layers.settings import read_config

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

POSITIONS = np.array([[[0, 1, 7, 31]], [[0, 5, 2, 20]], [[9, 3, 29, 11]]])
OLD_KEYS = {  # every model gets them all, and has to ignore those that its class ignores
    "rotary_pct": 0.5,
    "rotary_emb_base": 300,
    "rotary_dim": 16,
    "rope_local_base_freq": 700.0,
    "global_rope_theta": 900.0,
    "local_rope_theta": 1100.0,
    "rope_interleave": False,
}
SPELLINGS = {
    "defaults": {},
    "base and share": {"rope_theta": 500.0, "partial_rotary_factor": 0.5},
    "scaled": {"rope_theta": 500.0, "rope_scaling": {"rope_type": "yarn", "factor": 4.0}},
    "alpha": {"rope_scaling": {"rope_type": "dynamic", "factor": 1.0, "alpha": 50.0}},
    "old keys": OLD_KEYS,
    "new": {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0, "partial_rotary_factor": 0.5}},
}
SIZES = ("hidden_size", "num_attention_heads", "n_embd", "n_head", "d_model", "n_heads", "attention_head_dim")


def raw_configs(config_class):
    """config.json files that say as little as they can."""
    saved = config_class().to_dict()
    sizes = {key: saved[key] for key in (*SIZES, "decoder_num_attention_heads", "model_type") if key in saved}
    yield "saved", saved
    for name, keys in SPELLINGS.items():
        yield name, {**sizes, **keys}
    # The default sizes of some classes do not fit their own default sections, or name no RoPE at all.
    by_layer = {"full_attention": {"rope_type": "default", "rope_theta": 500.0}}
    yield "own head", {**sizes, "head_dim": 128, "partial_rotary_factor": 0.5}
    if not saved.get("rope_parameters", True):
        yield "by layer", {**sizes, "rope_parameters": by_layer}
    if "hidden_size" in sizes and "attention_head_dim" not in sizes:  # shows a class's own head_dim
        yield "wider", {**sizes, "hidden_size": 2 * sizes["hidden_size"]}


def their_rotations(theirs, config_class, module, raw):
    """For each layer type: the config object and the attention scores."""
    config = config_class.from_dict(copy.deepcopy(raw))
    rotary = theirs.rotary_of(config, module)
    positions = POSITIONS if hasattr(rotary, "mrope_section") else POSITIONS[0]
    for layer_type in theirs.layer_types(rotary):
        q, k = q_and_k(theirs.head_dim(config, layer_type))
        turned = theirs.rotate(config, module, rotary, layer_type, q, k, positions)
        yield layer_type, config, scores(*turned)


def q_and_k(head_dim):
    return np.random.default_rng(0).standard_normal((2, 1, 1, POSITIONS.shape[-1], head_dim), np.float32)


def scores(q, k):
    """These do not depend on the order in which a model leaves the channels."""
    return q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])


@functools.cache
def our_scores(arguments):
    """Many models share their arguments, and a layer costs more than reading a config."""
    layer = RotaryEmbedding(**{**json.loads(arguments), "max_positions": 32}, layout="BHSD")
    inputs = *q_and_k(layer.head_dim), POSITIONS if layer.sections else POSITIONS[0]
    return scores(*(y.asnumpy() for y in layer(*map(ms.Tensor, inputs))))


def verdict(source, layer_type, length, expected):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            arguments = rotary_arguments(read_config(source), layer_type)
            actual = our_scores(json.dumps({**arguments, "max_positions": None}))
        except ValueError as error:
            return f"refused: {error}"
    if any("is not known" in str(warning.message) for warning in caught):
        return "refused: a model that is newer than the table"
    if length and arguments["max_positions"] != length and not arguments["scaling"]:
        return "wrong"
    return "right" if np.abs(actual - expected).max() < 1e-4 else "wrong"


@pytest.fixture(scope="module")
def verdicts():
    pytest.importorskip("transformers")
    from . import transformers_rope as theirs

    ms.set_context(mode=ms.PYNATIVE_MODE)
    logging.disable(logging.WARNING)  # transformers reports every key that it ignores
    found = {}
    for config_class, module in theirs.models():
        model = found[config_class.__name__] = {}
        for name, raw in raw_configs(config_class):
            try:
                rotations = list(their_rotations(theirs, config_class, module, raw))
            except Exception:  # transformers itself does not take this spelling for this model
                continue
            for layer_type, config, expected in rotations:
                length = getattr(config, "max_position_embeddings", None)
                for form, source in (("dict", raw), ("object", config)):
                    model[name, form, layer_type] = verdict(source, layer_type, length, expected)
    logging.disable(logging.NOTSET)
    return found


def test_no_model_is_wrong(verdicts):
    wrong = {name: [case for case in model if model[case] == "wrong"] for name, model in verdicts.items()}
    assert {name: cases for name, cases in wrong.items() if cases} == {}


def test_nine_in_ten_are_right(verdicts):
    # A flat rope_parameters is no spelling for a model with several RoPEs, though transformers lets it pass.
    verdicts = {
        name: {case: model[case] for case in model if case[0] != "new" or not case[2]}
        for name, model in verdicts.items()
    }
    others = {
        name: set(model.values()) for name, model in verdicts.items() if set(model.values()) != {"right"}
    }
    assert len(verdicts) > 100 and len(others) <= len(verdicts) / 10, others
