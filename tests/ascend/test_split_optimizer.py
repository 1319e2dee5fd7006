"""mco.AdamW on two workers that hold copies of the weights, or slices."""

import numpy as np
import pytest

from ..llama.models import distance, tiny
from ..workers import run_workers
from .adam_w_worker import EPS, LIMIT, RATE, WEIGHTS, X, eager_steps
from .test_sharding import assert_is_part

pytestmark = pytest.mark.xdist_group("adam_w")  # they share the workers' results


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    return run_workers(tmp_path_factory.mktemp("two"), 2, "tests.ascend.adam_w_worker")


def two_whole_steps():
    weights, norms = [x.astype(np.float64) for x in WEIGHTS], []
    moment1, moment2 = ([np.zeros(x.shape) for x in weights] for _ in range(2))
    for step in (1, 2):
        (a, b, c), dy = weights, np.ones((len(X), 3))
        gradients = [X.T @ dy @ c.T @ b.T, (X @ a).T @ dy @ c.T, (X @ a @ b).T @ dy]
        norms.append(np.sqrt(sum((g * g).sum() for g in gradients)))
        for w, g, m, v in zip(weights, gradients, moment1, moment2, strict=True):
            g *= LIMIT / (norms[-1] + 1e-6)
            m += 0.1 * (g - m)
            v += 0.001 * (g * g - v)
            w -= RATE * (0.01 * w + m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + EPS))
    return norms, weights


def test_the_norm_is_global_and_each_worker_updates_its_slices(two):
    whole_norms, whole_weights = two_whole_steps()
    for rank, results in enumerate(two):
        norms, weights, moments = results["split"]
        assert [x.shape for x in weights] == [x.shape for x in moments] == [(6, 4), (4, 4), (4, 3)]
        np.testing.assert_allclose(norms, whole_norms, rtol=1e-5)
        for part, whole in zip(weights, whole_weights, strict=True):
            assert_is_part(part, whole, rank)


def test_an_eager_step_under_semi_auto_parallel_is_refused(two):
    assert ["a step must be part of a graph" in results["refused"] for results in two] == [True, True]


def test_distributed_data_parallel_gives_the_steps_of_one_worker(two):
    whole_norms, whole_weights = eager_steps(tiny(num_hidden_layers=1), [0, 1])
    assert len(two) == 2
    for norms, weights in (results["replica"] for results in two):
        assert norms == pytest.approx(whole_norms, rel=1e-5) and distance(weights, whole_weights) < 1e-5
