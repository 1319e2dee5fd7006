"""Small seeded models, and transformers as the outside implementation."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from ms_custom_ops.llama import KVCache, LlamaConfig, LlamaForCausalLM

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 44,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}

FAMILIES = {
    "mistral": {"model_type": "mistral", "sliding_window": 3},
    "qwen2": {
        "model_type": "qwen2",
        "sliding_window": 3,
        "layer_types": ("full_attention", "sliding_attention"),
        "tie_word_embeddings": True,
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 12},
}


def seeded(cell, seed=0):
    """Weights large enough for positions to matter, with no bias at 0 and no norm at 1."""
    rng = np.random.default_rng(seed)
    for name, parameter in cell.parameters_and_names():
        parameter.set_data(
            ms.Tensor(rng.normal(float("norm" in name), 0.2, parameter.shape), parameter.dtype)
        )
    return cell


def tiny(backend=None, seed=0, **changes):
    return seeded(
        LlamaForCausalLM(LlamaConfig(**{**SIZES, "eos_token_id": None, **changes}), backend=backend), seed
    )


def token_ids(*shape, seed=1):
    return np.random.default_rng(seed).integers(0, SIZES["vocab_size"], shape)


def reads_around_a_last_bit(dtype):
    """How many tokens two requests read first. Before the second, one small weight moves in place by its last bit."""
    model, cache, counts = seeded(LlamaForCausalLM(tiny().config, dtype=dtype)), KVCache(), []
    weight = model.model.layers[0].self_attn.k_proj.weight
    values = weight.asnumpy().copy()
    values[3, 5] = 1e-4
    weight.set_data(ms.Tensor(values.copy()))
    model.register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].shape[1]))
    for _ in range(2):
        model.generate(token_ids(1, 5), 1, cache=cache)
    values.view(f"u{values.itemsize}")[3, 5] += 1
    if ms.get_context("device_target") == "CPU":
        weight.asnumpy()[...] = values
    else:
        weight.copy_(ms.Tensor(values))
    assert cache.filled_by.holds()
    model.generate(token_ids(1, 5), 1, cache=cache)
    return counts[1:]


def weights(model):
    return {name: parameter.asnumpy().copy() for name, parameter in model.parameters_and_names()}


def loss_and_grads(model, ids, labels=None, **options):
    named = dict(model.parameters_and_names())
    inputs = ms.Tensor(ids), ms.Tensor(ids if labels is None else labels)

    def with_options(ids, labels):  # in graph mode, a gradient function takes no keywords
        return model(ids, labels, **options)

    loss, grads = ms.value_and_grad(with_options if options else model, None, list(named.values()))(*inputs)
    return float(loss), {name: grad.asnumpy() for name, grad in zip(named, grads, strict=True)}


def train(model, batches, optimizer):
    step = nn.TrainOneStepCell(model, optimizer)
    return [float(step(ms.Tensor(ids), ms.Tensor(ids))) for ids in batches]


def distance(actual, expected):
    """The largest error in any of the named arrays, as a share of that array's largest element."""
    assert actual.keys() == expected.keys()
    return np.max(
        [np.abs(actual[name] - array).max() / np.abs(array).max() for name, array in expected.items()]
    )


def their_model(name_or_folder):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.set_num_threads(1)
    return transformers.AutoModelForCausalLM.from_pretrained(name_or_folder, dtype=torch.float32)


def their_twin(model):
    model.save_pretrained("model")
    return their_model("model")


def their_results(model, ids, labels=None, **tensors):
    """Logits, loss and gradients. transformers' own loss is float32 even for a float64 model."""
    torch = pytest.importorskip("torch")
    model.zero_grad()
    logits = model(torch.tensor(ids), **{name: torch.tensor(x) for name, x in tensors.items()}).logits
    targets = torch.tensor(ids if labels is None else labels)[:, 1:]
    loss = torch.nn.functional.cross_entropy(logits[:, :-1].double().flatten(0, 1), targets.flatten())
    loss.backward()
    grads = {name: parameter.grad.numpy() for name, parameter in model.named_parameters()}
    return logits.detach().numpy(), loss.item(), grads


def their_tokens(model, ids, count, mask=None, **options):
    torch = pytest.importorskip("torch")
    mask = torch.tensor(np.ones_like(ids) if mask is None else mask)
    return model.generate(torch.tensor(ids), attention_mask=mask, max_new_tokens=count, **options).numpy()
