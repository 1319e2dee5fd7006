"""Freezing, recomputing, adapting, hooking, loading and making the optimiser, in any order."""

import random

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.llama import LlamaForCausalLM

from .models import distance, tiny, token_ids, weights

load = LlamaForCausalLM.from_pretrained
IDS = token_ids(2, 5)
RATE, EPS, DECAY = 0.05, 0.01, 0.1
ADAPTERS = {
    "same": (2, ["q_proj", "up_proj"]),
    "wider": (2, ["q_proj", "up_proj", "o_proj"]),
    "other": (3, ["q_proj"]),
}


@pytest.fixture(autouse=True)
def _files(_clean_state):
    tiny(num_hidden_layers=1).save_pretrained("base")
    for name, (rank, targets) in ADAPTERS.items():
        model = load("base")
        model.add_lora(rank, targets=targets, dropout=0.25 if name == "wider" else 0)
        for path, layer in model.cells_and_names():
            if isinstance(layer, mco.LoRA):
                layer.up.set_data(
                    ms.Tensor(np.random.default_rng(len(path)).normal(0, 0.2, layer.up.shape), ms.float32)
                )
        model.save_adapter(name)


def gradients(model, parameters, seed=0):
    ms.manual_seed(seed)
    return ms.grad(model.set_train(), None, parameters)(ms.Tensor(IDS), ms.Tensor(IDS))


class PlainRun:
    """A model that is never recomputed, and AdamW in float64 on whichever parameters now have the given names."""

    def __init__(self):
        self.model = load("base")

    def start(self, names):
        self.moments = dict.fromkeys(names, (0, 0, 0))  # and the weight's own steps

    def moving(self):
        return {
            name: x
            for name, x in self.model.parameters_and_names()
            if name in self.moments and x.requires_grad
        }

    def step(self, seed):
        moving = self.moving()
        for (name, x), gradient in zip(
            moving.items(), gradients(self.model, list(moving.values()), seed), strict=True
        ):
            (m, v, t), g = self.moments[name], gradient.asnumpy().astype(np.float64)
            m, v, t = self.moments[name] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g, t + 1
            direction = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + EPS)
            x.set_data(ms.Tensor(x.asnumpy() * (1 - RATE * DECAY) - RATE * direction, ms.float32))


def renamed(names, before, after):
    """An adapter puts `base` in its projection's path."""
    paths = {id(x): name for name, x in after}
    return {paths.get(id(before[name]), name): value for name, value in names.items()}


def follow(actions, choose=random.Random(0).choice):  # noqa: B008
    model, plain, adapter, optimizer, cut_off = load("base"), PlainRun(), None, None, False

    def make_optimizer():
        plain.start([name for name, x in plain.model.parameters_and_names() if x.requires_grad])
        return mco.AdamW(model.trainable_params(), RATE, eps=EPS, weight_decay=DECAY)

    def change_adapter(new, change):
        nonlocal adapter, cut_off
        before = dict(plain.model.parameters_and_names())
        change(model), change(plain.model)
        if optimizer is not None and not cut_off:
            cut_off = adapter != new and any(name.endswith((".down", ".up")) for name in plain.moments)
            plain.moments = renamed(plain.moments, before, plain.model.parameters_and_names())
        adapter = new

    for index, action in enumerate(actions):
        if action == "add_lora" and adapter is None:
            change_adapter("same", lambda each: each.add_lora(2, targets=ADAPTERS["same"][1]))
        elif action in ADAPTERS:
            change_adapter(action, lambda each, name=action: each.load_adapter(name))
        elif action == "merge_lora" and adapter is not None:
            change_adapter(None, LlamaForCausalLM.merge_lora)
        elif action.startswith("recompute"):
            dict(model.cells_and_names())["model.layers.0" + action.removeprefix("recompute")].recompute()
        elif action in ("freeze", "unfreeze"):
            name = choose(
                [name for name, x in model.parameters_and_names() if x.requires_grad == (action == "freeze")]
                or ["model.norm.weight"]
            )
            for each in (model, plain.model):
                dict(each.parameters_and_names())[name].requires_grad = action == "unfreeze"
        elif action == "hook":
            for each in (model, plain.model):
                each.model.layers[0].mlp.swiglu.register_forward_hook(lambda _cell, _inputs, y: y * 0.5)
        elif action == "optimizer" and model.trainable_params():
            optimizer, cut_off = make_optimizer(), False
        elif action == "step" and model.trainable_params():
            if optimizer is not None and (cut_off or not plain.moving()):
                with pytest.raises(RuntimeError, match="Make a new optimiser"):
                    optimizer(tuple(map(ms.ops.ones_like, optimizer.parameters)))
                optimizer = None
            if optimizer is None:
                optimizer, cut_off = make_optimizer(), False
            optimizer(gradients(model, optimizer.parameters, index))
            plain.step(index)
            found, expected = weights(model), weights(plain.model)
            for name in found.keys() | expected.keys():
                np.testing.assert_allclose(
                    found[name], expected[name], atol=2e-5, err_msg=f"{name}: {actions}"
                )


@pytest.mark.parametrize(
    "actions",
    [
        "recompute add_lora step",
        "recompute wider step step",
        "add_lora recompute merge_lora step",
        "add_lora optimizer same step",
        "same step wider step merge_lora step",
        "optimizer add_lora step",
        "add_lora recompute.mlp " + "unfreeze " * 9 + "step",
        "step freeze freeze step unfreeze step",
    ],
)
def test_orders_that_lose_steps_in_mindspore(actions):
    follow(actions.split())


@pytest.mark.parametrize("seed", range(4))
def test_a_random_order_trains_as_a_plain_run(seed):
    order = random.Random(seed)
    kinds = [*ADAPTERS, "add_lora", "merge_lora", "freeze", "unfreeze", "hook", "optimizer", "step", "step"]
    actions = order.choices(kinds, k=10)
    actions.insert(order.randrange(5), order.choice(["recompute", "recompute.mlp", "recompute.self_attn"]))
    follow([*actions, "step"], order.choice)


def test_each_pass_through_a_recomputed_block_keeps_its_dropout_masks():
    def both_gradients(recomputed):
        model = load("base")
        if recomputed:
            model.model.layers[0].recompute()
        model.load_adapter("wider")
        found = gradients(Twice(model), trained := model.trainable_params())
        return {x.name: gradient.asnumpy() for x, gradient in zip(trained, found, strict=True)}

    assert distance(both_gradients(True), both_gradients(False)) < 1e-5


class Twice(nn.Cell):
    def __init__(self, model):
        super().__init__(auto_prefix=False)
        self.model = model

    def construct(self, ids, labels):
        return self.model(ids, labels) - 0.5 * self.model(ids, labels)


def test_a_compiled_step_follows_the_adapter(graph_mode):
    model, ids = load("same"), ms.Tensor(IDS)
    step = nn.TrainOneStepCell(model, mco.AdamW(model.trainable_params(), RATE))
    first, trained = float(step(ids, ids)), weights(model)
    model.load_adapter("same")
    loaded = weights(model)
    assert float(step(ids, ids)) == pytest.approx(first, rel=1e-6)
    assert [name for name, x in weights(model).items() if (x != loaded[name]).any()] == [
        name for name, x in trained.items() if name.endswith((".down", ".up"))
    ]
    model.load_adapter("other")
    with pytest.raises(RuntimeError, match=r"load_adapter took .* out of its model"):
        step(ids, ids)


def test_graphs_around_the_model_compile_again_and_no_others():
    model, dense = load("same"), nn.Dense(2, 2)
    mlp, x, pair = model.model.layers[0].mlp, ms.ops.ones((1, model.config.hidden_size)), ms.ops.ones((1, 2))
    ms.export(dense, pair, file_name="dense", file_format="MINDIR")
    loaded = nn.GraphCell(ms.load("dense.mindir"))

    def around(hidden):
        return mlp(hidden)

    compiled = ms.jit(around)
    for alpha in (4, 12):
        model.load_adapter("same", lora_alpha=alpha)
        found, expected = (ms.grad(each)(x).asnumpy() for each in (compiled, around))
        np.testing.assert_allclose(found, expected, atol=1e-5)
        np.testing.assert_allclose(loaded(pair).asnumpy(), dense(pair).asnumpy(), atol=1e-6)
