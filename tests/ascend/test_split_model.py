"""`model.shard` on two workers, against transformers in float64."""

import numpy as np
import pytest
from mindspore import nn
from mindspore.parallel import Layout

from tests.llama.models import their_results, their_twin, tiny
from tests.workers import run_workers

from .model_worker import CASES, IDS, LABELS, POSITIONS, whole_model
from .test_sharding import assert_is_part

pytestmark = pytest.mark.xdist_group("model workers")


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return run_workers(tmp_path_factory.mktemp("two"), 2, "tests.ascend.model_worker", list(CASES))


def unsplit(case):
    """The loss and the gradients. An adapter's follow from those of its merged weight."""
    model = whole_model(case)
    adapters = {
        name: (cell.down.asnumpy().copy(), cell.up.asnumpy().copy())
        for name, cell in model.cells_and_names()
        if hasattr(cell, "down")
    }
    if adapters:
        model.merge_lora()
    documents = np.cumsum(POSITIONS == 0, 1)
    sees = np.tril(documents[:, :, None] == documents[:, None, :])[:, None]
    tensors = {"position_ids": POSITIONS, "attention_mask": np.where(sees, 0.0, -np.inf)}
    _, loss, gradients = their_results(their_twin(model).double(), IDS, LABELS, **tensors)
    of_adapters = {}
    for name, (down, up) in adapters.items():
        scaled = 2 * gradients[f"{name}.weight"]
        of_adapters |= {f"{name}.down": up.T @ scaled, f"{name}.up": scaled @ down.T}
    return loss, of_adapters or gradients


@pytest.mark.parametrize("case", CASES)
def test_two_workers_have_their_parts_of_the_unsplit_gradients(case, two):
    loss, gradients = unsplit(case)
    for rank, results in enumerate(two):
        assert results[case].loss == pytest.approx(loss, rel=1e-5)
        assert results[case].alone == pytest.approx(loss, rel=1e-5)  # in a graph without gradients
        assert results[case].gradients.keys() == gradients.keys()
        for name, part in results[case].gradients.items():
            assert_is_part(part, gradients[name], rank)


def test_weights_and_the_vocabulary_are_split_and_no_logits_are_gathered(two):
    parts = {name: x.shape for name, x in two[0]["tensor"].gradients.items()}
    assert parts["model.embed_tokens.weight"] == (25, 32)
    assert parts["model.layers.0.mlp.down_proj.weight"] == (32, 22)
    assert not any(shape[-1:] in [(25,), (50,)] for _, shape in two[0]["tensor"].collectives)
    assert ("ReduceScatter", (4, 2, 32)) in two[0]["sequence"].collectives


def test_what_cannot_be_split_is_named():
    mesh, model = Layout((1, 4), ("d", "t")), tiny()
    with pytest.raises(ValueError, match="num_key_value_heads is 2, which 4 devices cannot share"):
        model.shard(mesh, tensor="t")
    with pytest.raises(ValueError, match="data is 'dp', but needs its own axis"):
        model.shard(mesh, data="dp")
    model.model.layers[1].mlp.up_proj = nn.Dense(32, 44, activation="relu")
    with pytest.raises(ValueError, match=r"layers\.1\.mlp\.up_proj has an activation"):
        model.shard(mesh, data="t")
    model.model.layers[1].mlp.register_forward_hook(lambda *_: None)
    with pytest.raises(ValueError, match=r"model\.layers\.1\.mlp has a hook"):
        model.shard(mesh, data="t")
