"""The router's choice among equal and non-finite keys, wherever they lie in a vector."""

import numpy as np
import pytest

from ms_custom_ops.specs.moe import SCORES

from .engines import ENGINES


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize(("groups", "size"), [(1, 3), (3, 2), (2, 17), (19, 3), (3, 37)])
@pytest.mark.parametrize("top_groups", [0, 1, 2])
def test_of_equal_keys_the_first_wins(engine, groups, size, top_groups):
    """The scores are 0, 1/2, 1 or NaN and the biases quarters, so keys and their sums are exact."""
    random, top_groups = np.random.default_rng(size), min(top_groups, groups)
    logits = random.choice([-np.inf, 0, np.inf], (24, groups * size), p=[0.6, 0.3, 0.1]).astype(np.float32)
    logits[0], logits[1, -1] = 0, np.nan
    bias = random.choice([-0.25, 0, 0.25], groups * size).astype(np.float32)
    bias[1] = -np.inf
    choice = (size * (top_groups or groups), SCORES.index("sigmoid"), True)
    engine.check("moe_route", [logits, bias], (*choice, groups * bool(top_groups), top_groups, False, 1.0))
