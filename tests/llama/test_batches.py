"""Packed documents, padding, and gradient accumulation."""

import mindspore as ms
import numpy as np
import pytest

from .models import distance, loss_and_grads, their_results, their_twin, tiny, token_ids

IDS = token_ids(2, 7)


def each_alone(model, documents):
    """transformers' logits, with each document as a batch of its own."""
    twin = their_twin(model)
    return np.concatenate([their_results(twin, ids[None])[0][0] for ids in documents])


@pytest.mark.parametrize("mask", [None, np.ones((2, 7), bool)], ids=["no mask", "a mask of ones"])
@pytest.mark.parametrize("shape", [(7,), (1, 7), (2, 7)])
def test_packed_documents_do_not_see_each_other(shape, mask):
    model, positions = tiny(), ms.Tensor(np.broadcast_to([0, 1, 2, 0, 1, 1, 2], shape).copy())
    logits = model(ms.Tensor(IDS), None, positions, attention_mask=None if mask is None else ms.Tensor(mask))
    expected = each_alone(model, [part for row in IDS for part in np.split(row, [3, 5])])
    np.testing.assert_allclose(logits.asnumpy().reshape(14, -1), expected, atol=5e-5)


def test_padding_neither_starts_a_document_nor_ends_one(mode):
    model = tiny(num_hidden_layers=1)
    positions = np.array([[-1, 0, 1, 1, 2, 0, 1], [0, 1, 99, 2, 2, 3, 0]])
    real = np.array([[0, 1, 1, 0, 1, 1, 1], [1, 1, 0, 1, 1, 1, 0]], bool)
    logits = model(ms.Tensor(IDS), None, ms.Tensor(positions), attention_mask=ms.Tensor(real)).asnumpy()
    assert np.isfinite(logits).all()
    np.testing.assert_allclose(logits[real], each_alone(model, np.split(IDS[real], [3, 5, 8])), atol=5e-5)


def test_a_padded_batch_equals_transformers(mode):
    model, mask = tiny(num_hidden_layers=1), np.array([[0, 0, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0, 0]])
    labels = np.where(mask, IDS, -100)
    _, loss, grads = their_results(their_twin(model), IDS, labels, attention_mask=mask)
    our_loss, our_grads = loss_and_grads(model, IDS, labels, attention_mask=ms.Tensor(mask))
    assert our_loss == pytest.approx(loss, rel=1e-5) and distance(our_grads, grads) < 1e-4


def test_parts_of_a_batch_add_up_to_the_whole():
    model, labels = tiny(num_hidden_layers=1), np.where(np.arange(7) < [[7], [3]], IDS, -100)
    _, loss, grads = their_results(their_twin(model), IDS, labels)
    first = loss_and_grads(model, IDS[:1], labels[:1], num_items_in_batch=8)
    second = loss_and_grads(model, IDS[1:], labels[1:], num_items_in_batch=ms.Tensor([8]))
    assert first[0] + second[0] == pytest.approx(loss, rel=1e-5)
    assert distance({name: first[1][name] + second[1][name] for name in grads}, grads) < 1e-4
    assert model(ms.Tensor(IDS), ms.Tensor(IDS * 0 - 100), num_items_in_batch=0) == 0


@pytest.mark.parametrize("positions", [None, np.arange(7)], ids=["no positions", "positions"])
def test_a_mask_that_numbers_documents_keeps_them_apart(positions):
    model, mask = tiny(), np.array([[1, 1, 1, 2, 2, 2, 0], [0, 1, 1, 2, 2, 3, 3]])
    positions = None if positions is None else ms.Tensor(positions)
    logits = model(ms.Tensor(IDS), None, positions, attention_mask=ms.Tensor(mask)).asnumpy()
    expected = each_alone(model, np.split(IDS[mask > 0], [3, 6, 8, 10]))
    np.testing.assert_allclose(logits[mask > 0], expected, atol=5e-5)


@pytest.mark.parametrize("hooked", [False, True], ids=["fused", "through a hooked head"])
def test_log_probs_and_entropy_equal_transformers_within_each_document(hooked):
    torch, model = pytest.importorskip("torch"), tiny(num_hidden_layers=1)
    expected = torch.zeros(2, 2, 6).double()
    twin = their_twin(model).double()
    for row, start, end in [(0, 0, 3), (0, 3, 7), (1, 1, 6)]:
        ids = torch.tensor(IDS[row, start:end])
        chances = torch.distributions.Categorical(logits=twin(ids[None]).logits[0, :-1] / 0.7)
        expected[:, row, start : end - 1] = torch.stack((chances.log_prob(ids[1:]), chances.entropy()))
    expected.sum().backward()
    if hooked:
        model.lm_head.register_forward_hook(lambda *_: None)
    positions = ms.Tensor([[0, 1, 2, 0, 1, 2, 3], [0, 0, 1, 2, 3, 4, 0]])
    mask = ms.Tensor([[1] * 7, [0, 1, 1, 1, 1, 1, 0]])

    def both(ids):
        return ms.ops.stack(model.log_probs(ids, positions, attention_mask=mask, temperature=0.7))

    named = dict(model.parameters_and_names())
    values, grads = ms.value_and_grad(both, None, list(named.values()))(ms.Tensor(IDS))
    np.testing.assert_allclose(values.asnumpy(), expected.detach().numpy(), atol=5e-5)
    theirs = {name: x.grad.numpy() for name, x in twin.named_parameters()}
    assert distance({name: x.asnumpy() for name, x in zip(named, grads, strict=True)}, theirs) < 1e-4
