"""Adapters, hooks and replaced cells count wherever the plain cell would have been fused."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from ms_custom_ops.layers.dense import plain_dense

from .models import distance, loss_and_grads, seeded, their_results, their_tokens, their_twin, tiny, token_ids

IDS = token_ids(2, 6)


class Scaled(nn.Cell):
    """Like the usual LoRA wrappers, it shows the base's `weight` and `bias`."""

    def __init__(self, base):
        super().__init__(auto_prefix=False)
        self.base, self.factor = base, ms.Parameter(np.array([-2], np.float32), name="factor")
        vars(self).update(weight=base.weight, bias=None)

    def construct(self, x):
        return self.base(x) * self.factor


def scale_output(_cell, _inputs, output):
    return output * -2


def scaled_twin(model, path):
    twin = their_twin(model)
    twin.get_submodule(path).register_forward_hook(scale_output)
    return twin


def assert_alike(model, twin):
    np.testing.assert_array_equal(model.generate(IDS, 4).asnumpy(), their_tokens(twin, IDS, 4))
    assert float(model(ms.Tensor(IDS), ms.Tensor(IDS))) == pytest.approx(
        their_results(twin, IDS)[1], rel=1e-5
    )


def test_an_adapter_added_after_generating_is_used_and_learns(mode):
    model = tiny(num_hidden_layers=1)
    twin, mlp = scaled_twin(model, "model.layers.0.mlp.gate_proj"), model.model.layers[0].mlp
    model.generate(IDS, 1)
    mlp.fuse_projections, mlp.gate_proj = True, Scaled(mlp.gate_proj)
    assert_alike(model, twin)
    (_, _, theirs), (_, ours) = their_results(twin, IDS), loss_and_grads(model, IDS)
    weight = mlp.gate_proj.base.weight.asnumpy()
    expected = (theirs["model.layers.0.mlp.gate_proj.weight"] * weight).sum() / -2
    assert ours["model.layers.0.mlp.gate_proj.factor"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("mode", "path"),
    [("pynative", "model.layers.0.mlp.up_proj"), ("pynative", "lm_head"), ("graph", "model.layers.0.mlp")],
    indirect=["mode"],
)
def test_a_hook_runs(mode, path):
    model = tiny(num_hidden_layers=1)
    twin = scaled_twin(model, path)
    dict(model.cells_and_names())[path].register_forward_hook(scale_output)
    assert_alike(model, twin)


def test_a_hook_on_the_norm_of_the_keys_runs():
    model, path = tiny(num_hidden_layers=1, model_type="qwen3"), "model.layers.0.self_attn.k_norm"
    twin = scaled_twin(model, path)
    dict(model.cells_and_names())[path].register_forward_hook(scale_output)
    assert_alike(model, twin)


def test_python_in_a_hook_runs_at_every_step_until_the_hook_is_removed():
    model, lengths = tiny(num_hidden_layers=1), []
    handle = model.model.layers[0].mlp.register_forward_pre_hook(lambda _, x: lengths.append(x[0].shape[1]))
    model.generate(IDS, 3)
    handle.remove()
    model.generate(IDS, 3)
    assert lengths == [6, 1, 1]
    model.register_forward_hook(lambda _, inputs, _logits: lengths.append(inputs[0].shape[1]))
    model.generate(IDS, 3)
    assert lengths == [6, 1, 1] * 2


@pytest.mark.parametrize("tied", [False, True])
def test_a_replaced_head_is_used(tied):
    torch = pytest.importorskip("torch")
    model = tiny(num_hidden_layers=1, tie_word_embeddings=tied)
    twin = their_twin(model)
    model.generate(IDS, 1)
    model.lm_head, twin.lm_head = seeded(nn.Dense(32, 50, has_bias=tied), 7), torch.nn.Linear(32, 50, tied)
    twin.lm_head.load_state_dict(
        {name: torch.tensor(x.asnumpy()) for name, x in model.lm_head.parameters_and_names()}
    )
    assert_alike(model, twin)
    assert distance(loss_and_grads(model, IDS)[1], their_results(twin, IDS)[2]) < 1e-4


def test_what_is_not_a_plain_dense():
    class Subclass(nn.Dense):
        pass

    owner = nn.Cell()
    owner.plain, owner.mint, owner.subclass = nn.Dense(2, 2), ms.mint.nn.Linear(2, 2), Subclass(2, 2)
    owner.activated, owner.half = nn.Dense(2, 2, activation="relu"), nn.Dense(2, 2).to_float(ms.float16)
    owner.hooked, owner.replaced = nn.Dense(2, 2), nn.Dense(2, 2)
    owner.hooked.register_backward_hook(lambda *_: None)
    owner.replaced.construct = abs
    assert [name for name in owner.name_cells() if plain_dense(owner, name)] == ["plain", "mint"]
