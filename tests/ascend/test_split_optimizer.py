"""mco.AdamW on two workers that each hold slices of the weights."""

import numpy as np

from ..workers import run_workers
from .adam_w_worker import EPS, LIMIT, RATE, WEIGHTS, X
from .test_sharding import assert_is_part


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


def test_the_norm_is_global_and_each_worker_updates_its_slices(tmp_path):
    whole_norms, whole_weights = two_whole_steps()
    for rank, (norms, weights, moments) in enumerate(
        run_workers(tmp_path, 2, "tests.ascend.adam_w_worker", [])
    ):
        assert [x.shape for x in weights] == [x.shape for x in moments] == [(6, 4), (4, 4), (4, 3)]
        np.testing.assert_allclose(norms, whole_norms, rtol=1e-5)
        for part, whole in zip(weights, whole_weights, strict=True):
            assert_is_part(part, whole, rank)
