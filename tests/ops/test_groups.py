"""`group=`: two eager workers, each with half of a vocabulary or of the weights, give the unsplit values."""

import dataclasses

import numpy as np
import pytest

import ms_custom_ops as mco

from ..workers import run_workers
from .checks import assert_within, tensor
from .group_worker import CALLS, adam_w_steps, backends, share

pytestmark = pytest.mark.xdist_group("groups")  # they share the workers' results


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return run_workers(tmp_path_factory.mktemp("two"), 2, "tests.ops.group_worker")


@pytest.mark.parametrize("backend", backends())
@pytest.mark.parametrize("label", CALLS)
def test_each_rank_gets_the_loss_and_its_share_of_the_gradients(label, backend, two):
    call = CALLS[label]
    whole = call.expected_grads(call.douts())
    for rank, results in enumerate(two):
        values, bounds = (share(call, [getattr(x, key) for x in whole], rank) for key in ("value", "bound"))
        grads = [
            dataclasses.replace(x, value=v, bound=b) for x, v, b in zip(whole, values, bounds, strict=True)
        ]
        assert_within(results[label, backend], call.expected() + grads, backend)


@pytest.mark.parametrize(("label", "loss"), [("smoothing", 3.290190), ("a rank of -inf", 1.313262)])
def test_known_values(label, loss, fused, two):
    assert [results[label, fused][0] for results in two] == pytest.approx([loss] * 2, abs=2e-6)


def test_unequal_shares_are_refused(two):
    assert all("hold [20, 21] entries of the vocabulary" in results["unequal"] for results in two)


def test_a_group_is_given_by_its_name():
    with pytest.raises(TypeError, match="cross_entropy: group is 2, but needs to be the name of"):
        mco.cross_entropy(tensor([[0, 0]]), tensor([0], "int32"), group=2)


def test_adam_w_takes_the_steps_of_one_worker(two):
    norms, steps, weights = adam_w_steps(range(4))
    assert steps == 3 and np.isinf(norms).tolist() == [False, True, False, False, True]
    for rank, results in enumerate(two):
        own_norms, own_steps, own_weights = results["AdamW"]
        assert own_norms == pytest.approx(norms, rel=1e-6) and own_steps == steps
        np.testing.assert_allclose(own_weights, weights[2 * rank : 2 * rank + 2], rtol=1e-6)
