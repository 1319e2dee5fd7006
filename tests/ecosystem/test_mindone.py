"""`patch` on the real mindone."""

import copy
import importlib
from unittest import mock

import mindspore as ms
import numpy as np
import pytest
import transformers
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.patching.mindone.families import FAMILIES
from ms_custom_ops.runtime import dispatch

from ..llama.models import SIZES, distance, seeded, token_ids, weights
from . import cpu_stand_ins  # noqa: F401

ALL = {"rope_qk", "swiglu", "rms_norm", "attention"}
GEMMA = {
    "num_hidden_layers": 2,
    "sliding_window": 4,
    "attn_logit_softcapping": 0.7,
    "final_logit_softcapping": 2.0,
    "query_pre_attn_scalar": 5,
}
OWN = {
    "Mistral": {"sliding_window": 4},
    "Gemma2": GEMMA,
    "Gemma3": {**GEMMA, "layer_types": ["sliding_attention", "full_attention"]},
}


def build(family="Llama", **changes):
    module = importlib.import_module(
        f"mindone.transformers.models.{family.lower()}.modeling_{family.lower()}"
    )
    options = {
        "num_hidden_layers": 1,
        "head_dim": 8,
        "use_cache": False,
        "pad_token_id": None,
        **OWN.get(family, {}),
    }
    config = getattr(transformers, f"{family.replace('Gemma3', 'Gemma3Text')}Config")(
        **{**SIZES, **options, **changes}
    )
    with mock.patch.object(getattr(module, f"{family}PreTrainedModel"), "_init_weights"):  # not on a CPU
        return seeded(getattr(module, f"{family}ForCausalLM")(config))


class OwnLoss(nn.Cell):
    def __init__(self, model):
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, ids, mask):
        return self.model(ids, mask, labels=ids)[0]


def additive(seen):
    return ms.Tensor(np.where(seen, 0, np.finfo(np.float32).min)[:, None], ms.float32)


CAUSAL, DOCUMENTS = np.tri(9, dtype=bool), np.array([[0] * 4 + [1] * 5, [0] + [1] * 6 + [2] * 2])
RIGHT = np.array([[1] * 6 + [0] * 3, [1] * 9], np.int32)
MASKS = {  # and whether the kernel can apply it
    "none": (None, True),
    "right padding": (ms.Tensor(RIGHT), True),
    "a hole": (ms.Tensor(np.roll(RIGHT, -2)), True),
    "documents": (additive(CAUSAL & (DOCUMENTS[:, None] == DOCUMENTS[..., None])), True),
    "left padding": (ms.Tensor(RIGHT[:, ::-1].copy()), False),
    "a prefix that sees itself whole": (additive(np.tile(CAUSAL | (np.arange(9) < 3), (2, 1, 1))), False),
    "a bias": (additive(np.tile(CAUSAL, (2, 1, 1))) - ms.Tensor(np.arange(9), ms.float32), False),
}
IDS = ms.Tensor(token_ids(2, 9), ms.int32)
LABELS = ms.Tensor(np.where(token_ids(2, 9, seed=2) < 15, -100, IDS.asnumpy()), ms.int32)
HIDDEN, COS, SIN = (
    ms.Tensor(np.random.default_rng(seed).normal(size=(2, 5, width)), ms.float32)
    for seed, width in enumerate((32, 8, 8))
)


def results(network, *inputs):
    named = dict(network.parameters_and_names())
    output, grads = ms.value_and_grad(network, None, list(named.values()))(*inputs)
    return {"output": output.asnumpy(), **{name: x.asnumpy() for name, x in zip(named, grads, strict=True)}}


@pytest.fixture(autouse=True)
def _exact_tanh(monkeypatch):
    """MindSpore's float32 tanh on a CPU is too rough to judge Gemma's caps by."""
    monkeypatch.setattr(ms.mint, "tanh", lambda x: ms.ops.tanh(x.astype(ms.float64)).astype(x.dtype))


@pytest.fixture
def launched(monkeypatch):
    """The operators that have been called or compiled."""
    names, find, checked = set(), dispatch._find, dispatch.checked  # for eager calls, and for graphs
    monkeypatch.setattr(dispatch, "_find", lambda name, *rest: names.add(name) or find(name, *rest))
    monkeypatch.setattr(dispatch, "checked", lambda name, *rest: names.add(name) or checked(name, *rest))
    return names


def everything(model, **options):
    """Loss, logits and gradients, in PyNative mode."""
    named, found = dict(model.parameters_and_names()), {}

    def loss():
        found.update(zip(("loss", "logits"), model(IDS, labels=LABELS, **options)[:2], strict=False))
        return found["loss"]

    found.update(zip(named, ms.grad(loss, None, list(named.values()))(), strict=True))
    return {name: x.asnumpy() for name, x in found.items()}


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, 0, 1e-4 * np.abs(array).max(), False, name)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_the_same_logits_loss_and_gradients(family, launched):
    model, gate = build(family), "geglu" if "Gemma" in family else "swiglu"
    calls = [{}, {"attention_mask": ms.Tensor(RIGHT), "num_items_in_batch": 7}]
    expected = [everything(model, **call) for call in calls]
    assert not launched
    report = mco.patch(model)
    rope = "rms_norm_rope_qk" if family in ("Qwen3", "Gemma3") else "rope"
    assert report.replaced.keys() == {rope, "attention", gate, "rms_norm", "cross_entropy"}
    assert not report.skipped
    for call, results in zip(calls, expected, strict=True):
        assert_same(everything(model, **call), results)
    assert all(any(name.startswith(x) for name in launched) for x in report.replaced)

    mco.patch(model, keep_logits=False)
    assert model(IDS, labels=LABELS)._fields == ("loss",)
    np.testing.assert_allclose(model(IDS)[0].asnumpy(), expected[0]["logits"], atol=5e-5)
    for call, results in zip(calls, expected, strict=True):
        assert_same(everything(model, **call), {name: x for name, x in results.items() if name != "logits"})


@pytest.mark.parametrize("family", ["Llama", "Gemma2"])
def test_every_mask_gives_the_same(family, launched):
    model, twin = build(family), build(family)
    mco.patch(model)
    for name, (mask, fused) in MASKS.items():
        launched.clear()
        assert_same(everything(model, attention_mask=mask), everything(twin, attention_mask=mask))
        capped_bias = family == "Gemma2" and name in ("right padding", "a hole")  # padding is a bias
        assert ("attention" in launched) == (fused and not capped_bias), name


def test_a_mask_that_is_written_to_or_learnt():
    model, twin = build(), build()
    mco.patch(model)
    mask = additive(np.tile(CAUSAL, (2, 1, 1)))
    ours, theirs = (ms.grad(lambda mask, x=x: x(IDS, mask, labels=IDS)[0])(mask + 0) for x in (model, twin))
    np.testing.assert_allclose(ours.asnumpy(), theirs.asnumpy(), atol=1e-6)
    model(IDS, mask)
    mask.asnumpy()[:] = 0
    np.testing.assert_allclose(model(IDS, mask)[0].asnumpy(), twin(IDS, mask)[0].asnumpy(), atol=5e-5)


def test_decoding_with_a_cache(launched):
    def logits(model):
        cache = model(IDS[:, :6], ms.Tensor(mask[:, :6]), use_cache=True)[1]
        launched.clear()
        return model(IDS[:, 6:], ms.Tensor(mask), past_key_values=cache, use_cache=True)[0].asnumpy()

    model, mask = build(), RIGHT[:, ::-1].copy()
    expected = logits(model)
    mco.patch(model)
    np.testing.assert_allclose(logits(model), expected, atol=5e-5)
    assert "attention" in launched


def test_whoever_wants_the_weights_or_dropout_gets_them(launched):
    model, seen = build("Phi3", attention_dropout=0.5), []
    expected = model(IDS, output_attentions=True)[-1][0].asnumpy()
    mco.patch(model)
    np.testing.assert_allclose(model(IDS, output_attentions=True)[-1][0].asnumpy(), expected, atol=1e-5)
    model.set_train()(IDS)
    mco.patch(llama := build())
    llama.model.layers[0].self_attn.register_forward_hook(lambda cell, inputs, output: seen.append(output[1]))
    llama(IDS)
    assert seen[0].shape == (2, 4, 9, 9) and "attention" not in launched


def test_a_hooked_head_and_a_loss_of_ones_own_are_honoured():
    model = build()
    mco.patch(model, keep_logits=False)
    model.lm_head.register_forward_hook(lambda cell, inputs, output: output * 3)
    actual = everything(model)
    mco.unpatch(model)
    assert_same(actual, everything(model))
    model.loss_function = lambda logits, **unused: logits.sum()
    with pytest.warns(UserWarning, match="it has a loss_function of its own"):
        assert "cross_entropy" not in mco.patch(model).replaced


def test_the_whole_llama_compiles(launched):
    model = build()
    before, names = weights(model), [parameter.name for parameter in model.get_parameters()]
    plain, packed = (results(OwnLoss(model), IDS, mask) for mask in (None, MASKS["documents"][0]))
    ms.set_context(mode=ms.GRAPH_MODE)
    assert str(mco.patch(model)) == (
        "replaced cross_entropy in 1 cells, rope in 1 cells, attention in 1 cells, swiglu in 1 cells, "
        "rms_norm in 3 cells"
    )
    assert_same(results(OwnLoss(model), IDS, MASKS["documents"][0]), packed)
    assert "cross_entropy" in launched and "attention" not in launched
    mco.patch(model, keep_logits=False)
    assert_same(results(OwnLoss(model), IDS, None), plain)
    assert launched >= ALL | {"swiglu_grad", "rms_norm_grad", "attention_grad", "linear_cross_entropy_sum"}
    assert distance(weights(model), before) == 0
    assert [parameter.name for parameter in model.get_parameters()] == names


class Layers(nn.Cell):
    """A model's layers and last norm. The code around them in Qwen2 and Mistral does not compile."""

    def __init__(self, model):
        super().__init__(auto_prefix=False)
        self.layers, self.norm = model.model.layers, model.model.norm

    def construct(self, hidden, mask, cos, sin):
        for layer in self.layers:
            output = layer(hidden, attention_mask=mask, position_embeddings=(cos, sin))
            hidden = output[0] if isinstance(output, tuple) else output
        return self.norm(hidden)


@pytest.mark.parametrize("family", ["Qwen2", "Mistral", "Qwen3"])
def test_the_other_families_layers_compile(family, launched):
    model, inputs = build(family), (HIDDEN, additive(CAUSAL[None, :5, :5]), COS, SIN)
    expected = results(Layers(model), *inputs)
    ms.set_context(mode=ms.GRAPH_MODE)
    mco.patch(model)
    assert_same(results(Layers(model), *inputs), expected)
    assert launched >= {"rms_norm_rope_qk" if family == "Qwen3" else "rope_qk", "swiglu", "rms_norm"}


@pytest.mark.parametrize("family", ["Qwen3", "Gemma3"])
def test_q_and_k_norms_stay_apart_for_a_hook_or_a_cache(family, launched):
    twin, original = build(family), build(family)
    mco.patch(original)
    model = copy.deepcopy(original)
    original.model.layers[0].self_attn.o_proj.weight.set_data(ms.ops.zeros((32, 32)))  # the copy has its own
    assert_same(everything(model), everything(twin))
    assert "rms_norm_rope_qk" in launched
    launched.clear()
    if family == "Gemma3":  # mindone's Qwen3 cannot start a cache
        actual, expected = (each(IDS, use_cache=True)[0].asnumpy() for each in (model, twin))
        np.testing.assert_allclose(actual, expected, atol=5e-5)
    for layer in (*model.model.layers, *twin.model.layers):
        layer.self_attn.k_norm.register_forward_hook(lambda cell, inputs, output: output * 2)
    assert_same(everything(model), everything(twin))
    assert "rope_qk" in launched and "rms_norm_rope_qk" not in launched


def test_switches_other_models_and_unpatch(launched, graph_mode):
    model, other = build(), build()
    classes = [type(cell) for _, cell in model.cells_and_names()]

    def operators(cell):
        launched.clear()
        np.testing.assert_allclose(cell(IDS)[0].asnumpy(), expected, atol=5e-5)
        return launched

    expected = model(IDS)[0].asnumpy()
    mco.patch(model)
    assert operators(model) == ALL  # although it had been compiled
    ms.set_context(mode=ms.PYNATIVE_MODE)
    assert not operators(other)
    for switch, operator in {
        "rope": "rope_qk",
        "swiglu": "swiglu",
        "rms_norm": "rms_norm",
        "attention": "attention",
    }.items():
        assert switch not in mco.patch(model, **{switch: False}).replaced
        assert operators(model) == ALL - {operator}
    mco.unpatch(model)
    ms.set_context(mode=ms.GRAPH_MODE)
    assert not operators(model)
    assert [type(cell) for _, cell in model.cells_and_names()] == classes


def test_another_activation_is_left_alone():
    model = build(hidden_act="relu")
    expected = model(IDS)[0].asnumpy()
    with pytest.warns(UserWarning, match="left model.layers.0.mlp alone: its activation, ReLU, is not SiLU"):
        assert list(mco.patch(model).replaced) == ["cross_entropy", "rope", "attention", "rms_norm"]
    np.testing.assert_allclose(model(IDS)[0].asnumpy(), expected, atol=5e-5)


def test_a_family_with_other_arithmetic_is_left_alone():
    with pytest.warns(UserWarning, match="replaced nothing; left GemmaForCausalLM alone"):
        assert not mco.patch(build("Gemma")).replaced


def test_pynative_mode_and_a_chosen_backend(launched):
    layer = build().model.layers[0]
    mco.patch(layer, backend="ascend")
    with pytest.raises(RuntimeError, match="needs an NPU"):
        layer.mlp(HIDDEN)
    mco.patch(layer, backend="cpu")
    actual = layer(HIDDEN, position_embeddings=(COS, SIN)).asnumpy()
    assert launched == ALL - {"attention"}  # there is no mask
    mco.unpatch(layer)
    np.testing.assert_allclose(actual, layer(HIDDEN, position_embeddings=(COS, SIN)).asnumpy(), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"use_reentrant": False}])
def test_patch_and_unpatch_reach_a_recomputed_cell(options, launched):
    mlp = build().model.layers[0].mlp
    expected = results(mlp, HIDDEN)
    mlp.recompute(**options)
    mco.patch(mlp)
    assert_same(results(mlp, HIDDEN), expected)
    assert "swiglu" in launched
    mlp.recompute(**options)
    mco.unpatch(mlp)
    launched.clear()
    assert_same(results(mlp, HIDDEN), expected)
    assert not launched
