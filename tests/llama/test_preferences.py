"""The examples of docs/preferences.md, against transformers and PyTorch in float64."""

import ast
import importlib

import mindspore as ms
import numpy as np
import pytest

from ..test_docs import ROOT, examples
from .models import distance, their_twin, tiny, token_ids

torch = pytest.importorskip("torch")

IDS = token_ids(4, 9)
ANSWERS = np.float32([[0, 0, 0, 1, 1, 1, 1, 1], [0, 0, 1, 1, 1, 1, 0, 0]] * 2)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Its definitions, without the lines that run them."""
    source = "\n".join(examples(ROOT / "docs/preferences.md"))
    script = tmp_path_factory.mktemp("page") / "preferences_page.py"
    kinds = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef
    script.write_text("\n".join(ast.unparse(x) for x in ast.parse(source).body if isinstance(x, kinds)))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(script.parent)
        return importlib.import_module(script.stem)


def their_log_probs(twin):
    ids = torch.tensor(IDS)
    chances = torch.distributions.Categorical(logits=twin(ids).logits[:, :-1])
    return chances.log_prob(ids[:, 1:]), chances.entropy()


def assert_equals(loss, batch, their_loss, twin):
    """In one graph."""
    named = dict(loss.policy.parameters_and_names())
    differentiated = ms.value_and_grad(loss, None, list(named.values()))

    @ms.jit
    def step(*batch):
        return differentiated(*batch)

    value, grads = step(*map(ms.Tensor, batch))
    their_loss.backward()
    assert float(value) == pytest.approx(their_loss.item(), rel=2e-5)
    theirs = {name: x.grad.numpy() for name, x in twin.named_parameters()}
    assert distance({name: x.asnumpy() for name, x in zip(named, grads, strict=True)}, theirs) < 1e-4


def test_perplexity(page):
    model, ids = tiny(num_hidden_layers=1), torch.tensor(IDS)
    expected = their_twin(model).double()(ids, labels=ids).loss.exp().item()
    assert page.perplexity(model, ms.Tensor(IDS)) == pytest.approx(expected, rel=2e-5)


def test_dpo_with_the_reference_model_in_the_same_graph(page):
    policy, reference = (tiny(seed=seed, num_hidden_layers=1) for seed in (0, 1))
    twin, their_reference = their_twin(policy).double(), their_twin(reference).double()
    ratios = ((their_log_probs(twin)[0] - their_log_probs(their_reference)[0]) * torch.tensor(ANSWERS)).sum(1)
    their_loss = -torch.nn.functional.logsigmoid(0.1 * (ratios[:2] - ratios[2:])).mean()
    loss = page.DPO(policy, reference)
    assert len(loss.trainable_params()) == len(policy.trainable_params())
    assert_equals(loss, (IDS, ANSWERS), their_loss, twin)


def test_two_models_in_a_compiled_function():
    policy, reference = (tiny(seed=seed, num_hidden_layers=1) for seed in (0, 1))
    reference.update_parameters_name("reference.")

    @ms.jit
    def ratios(ids):
        return policy.log_probs(ids)[0] - reference.log_probs(ids)[0]

    first, second = (their_log_probs(their_twin(model).double())[0] for model in (policy, reference))
    np.testing.assert_allclose(ratios(ms.Tensor(IDS)).asnumpy(), (first - second).detach(), atol=5e-5)


def test_grpo(page):
    policy, rewards = tiny(num_hidden_layers=1), torch.tensor([1.0, 0.0, 0.5, 0.0])
    twin = their_twin(policy).double()
    log_probs, entropy = their_log_probs(twin)
    old = (log_probs.detach() + torch.linspace(-0.5, 0.5, 8)).float()  # so that some ratios are clipped
    ratios, advantages = (
        (log_probs - old).exp(),
        ((rewards - rewards.mean()) / (rewards.std() + 1e-4))[:, None],
    )
    gains = torch.min(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages) + 0.01 * entropy
    their_loss = -gains[torch.tensor(ANSWERS) > 0].mean()
    assert_equals(
        page.GRPO(policy),
        (IDS, ANSWERS, old.numpy(), page.advantages_of(rewards.tolist()).asnumpy()),
        their_loss,
        twin,
    )
