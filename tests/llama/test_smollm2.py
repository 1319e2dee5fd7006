"""A real checkpoint, in float32, against transformers in float64."""

import os

import huggingface_hub
import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from ms_custom_ops.llama import LlamaForCausalLM

from .models import distance, their_model, their_results, their_tokens

NAME = "HuggingFaceTB/SmolLM2-135M"
TEXT = (
    "A kernel reads each row once, turns it by its position, and writes it back before the next row arrives."
)

# Compiling 30 layers takes a minute.
CHEAP_BY_DEFAULT = pytest.mark.parametrize(
    "mode", ["pynative", pytest.param("graph", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture(scope="module")
def tokenizer():
    names = ("tokenizer.json", "config.json", "model.safetensors")
    try:
        files = [huggingface_hub.hf_hub_download(NAME, name) for name in names]
    except OSError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{NAME} cannot be downloaded: {error}")
    return pytest.importorskip("tokenizers").Tokenizer.from_file(files[0])


@pytest.fixture(scope="module")
def ids(tokenizer):
    return np.array([tokenizer.encode(TEXT).ids])


@pytest.fixture(scope="module")
def theirs(tokenizer):
    return their_model(NAME).double()


@pytest.fixture(scope="module")
def expected(theirs, ids):
    return their_results(theirs, ids)


def checked_step(model, ids, expected):
    """A function that gives the loss and the gradients, once its first results have been compared."""
    named, ids = dict(model.set_train().parameters_and_names()), ms.Tensor(ids)
    differentiated = ms.value_and_grad(model, None, list(named.values()))
    loss, grads = differentiated(ids, ids)
    assert float(loss) == pytest.approx(expected[1], abs=1e-4)
    assert distance({name: x.asnumpy() for name, x in zip(named, grads, strict=True)}, expected[2]) < 5e-4
    return lambda: differentiated(ids, ids)


@CHEAP_BY_DEFAULT
@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_logits(backend, ids, expected, mode):
    logits = LlamaForCausalLM.from_pretrained(NAME, backend=backend)(ms.Tensor(ids))
    assert np.abs(logits.asnumpy() - expected[0]).max() < 2e-3


@CHEAP_BY_DEFAULT
def test_loss_and_every_gradient_then_twenty_steps(ids, expected, mode):
    model = LlamaForCausalLM.from_pretrained(NAME)
    step, losses = checked_step(model, ids, expected), []
    optimizer = nn.SGD(model.trainable_params(), 1e-3)
    for _ in range(20):
        loss, grads = step()
        losses.append(float(loss))
        optimizer(ms.mutable(tuple(grads)))
    assert (np.diff(losses) < 0).all() and losses[-1] < losses[0] / 2


@CHEAP_BY_DEFAULT
def test_loss_and_every_gradient_on_the_emulator(ids, expected, mode):
    checked_step(LlamaForCausalLM.from_pretrained(NAME, backend="emulator"), ids, expected)


@CHEAP_BY_DEFAULT
def test_greedy_tokens(tokenizer, theirs, mode):
    short, long = tokenizer.encode("The capital of France is").ids, tokenizer.encode(TEXT).ids[:9]
    prompts = np.array([[0] * (9 - len(short)) + short, long])
    mask = (np.arange(9) >= [[9 - len(short)], [0]]).astype(int)
    ours = LlamaForCausalLM.from_pretrained(NAME).generate(ms.Tensor(prompts), attention_mask=mask)
    np.testing.assert_array_equal(ours.asnumpy(), their_tokens(theirs, prompts, 20, mask))
