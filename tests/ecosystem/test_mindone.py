"""`patch` on the real mindone."""

import importlib

import mindspore as ms
import numpy as np
import pytest
import transformers
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.ops import dispatch

from ..llama.models import SIZES, distance, seeded, token_ids, weights
from . import cpu_stand_ins  # noqa: F401

ALL = {"rope_qk", "swiglu", "rms_norm"}


def build(family="Llama", **changes):
    module = importlib.import_module(
        f"mindone.transformers.models.{family.lower()}.modeling_{family.lower()}"
    )
    options = {
        "attn_implementation": "eager",
        "use_cache": False,
        "return_dict": False,
        "sliding_window": None,
    }
    config = getattr(transformers, f"{family}Config")(**{**SIZES, **options, **changes})
    return seeded(getattr(module, f"{family}ForCausalLM")(config))


class Loss(nn.Cell):
    def __init__(self, model):
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, ids):
        logits = self.model(ids, return_dict=False)[0]
        return ms.ops.cross_entropy(logits[:, :-1].reshape(-1, logits.shape[-1]), ids[:, 1:].reshape(-1))


IDS = ms.Tensor(token_ids(2, 9), ms.int32)
HIDDEN, COS, SIN = (
    ms.Tensor(np.random.default_rng(seed).normal(size=(2, 5, width)), ms.float32)
    for seed, width in enumerate((32, 8, 8))
)


def results(network, *inputs):
    named = dict(network.parameters_and_names())
    output, grads = ms.value_and_grad(network, None, list(named.values()))(*inputs)
    return {"output": output.asnumpy(), **{name: x.asnumpy() for name, x in zip(named, grads, strict=True)}}


@pytest.fixture
def launched(monkeypatch):
    """The operators that have been called or compiled."""
    names, find = set(), dispatch._find
    monkeypatch.setattr(dispatch, "_find", lambda name, *rest: names.add(name) or find(name, *rest))
    return names


def test_same_loss_and_gradients(launched, graph_mode):
    model = build()
    before, names = weights(model), [parameter.name for parameter in model.get_parameters()]
    expected = results(Loss(model), IDS)
    assert not launched
    report = mco.patch(model)
    assert str(report) == "replaced rope in 2 cells, swiglu in 2 cells, rms_norm in 5 cells"
    assert distance(results(Loss(model), IDS), expected) < 1e-4
    assert launched >= ALL | {"swiglu_grad", "rms_norm_grad"}
    assert distance(weights(model), before) == 0
    assert [parameter.name for parameter in model.get_parameters()] == names


class Layers(nn.Cell):
    """A model's layers and last norm. The code around them in Qwen2 and Mistral does not compile."""

    def __init__(self, model):
        super().__init__(auto_prefix=False)
        self.layers, self.norm = model.model.layers, model.model.norm

    def construct(self, hidden, cos, sin):
        for layer in self.layers:
            output = layer(hidden, position_embeddings=(cos, sin))
            hidden = output[0] if isinstance(output, tuple) else output
        return self.norm(hidden)


@pytest.mark.parametrize("family", ["Qwen2", "Mistral"])
def test_the_other_families(family, launched, graph_mode):
    model = build(family)
    expected = results(Layers(model), HIDDEN, COS, SIN)
    assert str(mco.patch(model)) == "replaced rope in 2 cells, swiglu in 2 cells, rms_norm in 5 cells"
    assert distance(results(Layers(model), HIDDEN, COS, SIN), expected) < 1e-4
    assert launched >= ALL


def test_switches_other_models_and_unpatch(launched, graph_mode):
    model, other = build(num_hidden_layers=1), build(num_hidden_layers=1)
    classes = [type(cell) for _, cell in model.cells_and_names()]

    def operators(cell):
        launched.clear()
        np.testing.assert_allclose(cell(IDS)[0].asnumpy(), expected, atol=5e-5)
        return launched

    expected = model(IDS)[0].asnumpy()
    mco.patch(model)
    assert operators(model) == ALL  # although it had been compiled
    assert not operators(other)
    for switch, operator in {"rope": "rope_qk", "swiglu": "swiglu", "rms_norm": "rms_norm"}.items():
        assert switch not in mco.patch(model, **{switch: False}).replaced
        assert operators(model) == ALL - {operator}
    mco.unpatch(model)
    assert not operators(model)
    assert [type(cell) for _, cell in model.cells_and_names()] == classes


def test_another_activation_is_left_alone(graph_mode):
    model = build(hidden_act="relu", num_hidden_layers=1)
    expected = model(IDS)[0].asnumpy()
    with pytest.warns(UserWarning, match="left model.layers.0.mlp alone: its activation, ReLU, is not SiLU"):
        assert list(mco.patch(model).replaced) == ["rope", "rms_norm"]
    np.testing.assert_allclose(model(IDS)[0].asnumpy(), expected, atol=5e-5)


def test_a_family_with_other_arithmetic_is_left_alone():
    with pytest.warns(UserWarning, match="replaced nothing; left GemmaForCausalLM alone"):
        assert not mco.patch(build("Gemma")).replaced


def test_pynative_mode_and_a_chosen_backend(launched):
    layer = build(num_hidden_layers=1).model.layers[0]
    mco.patch(layer, backend="ascend")
    with pytest.raises(RuntimeError, match="needs an NPU"):
        layer.mlp(HIDDEN)
    mco.patch(layer, backend="cpu")
    actual = layer(HIDDEN, position_embeddings=(COS, SIN)).asnumpy()
    assert launched == ALL
    mco.unpatch(layer)
    np.testing.assert_allclose(actual, layer(HIDDEN, position_embeddings=(COS, SIN)).asnumpy(), atol=1e-4)
