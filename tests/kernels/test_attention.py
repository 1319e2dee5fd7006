"""Attention at lengths where the work is cut: into blocks, spans of keys, and rounds of the backward pass."""

import numpy as np
import pytest

from ms_custom_ops.specs.attention import attention_call, packed_ids

from .engines import CPU_ENGINES

CALLS = {
    "rounds": lambda: attention_call(1, (1160, 1160), (1, 1), 8, "float32"),
    "documents": lambda: attention_call(
        1, (800, 900), (2, 1), 8, "float32", packed_ids(1, 900), 40, window=300
    ),
    "one token": lambda: attention_call(2, (1, 2500), (6, 2), 64, "float32", packed_ids(2, 2500, seed=1)),
}


@pytest.mark.parametrize("label", CALLS)
def test_long_sequences_give_the_same_bits_with_any_thread_count(label):
    engine = CPU_ENGINES[-1]
    for launch in engine.launches(CALLS[label]()):
        alone = [y.tobytes() for y in engine.but(threads=1).check(*launch)]
        assert [y.tobytes() for y in engine.but(threads=5).run(*launch)] == alone


@pytest.mark.parametrize("engine", CPU_ENGINES, ids=str)
def test_scores_that_keep_growing_or_falling(engine):
    """Every block of keys then rescales what came before, or adds weights that underflow."""
    for step in (0.7, -0.7):
        call = attention_call(1, (300, 300), (1, 1), 1, "float32", scale=1.0)
        call.inputs[0][...], call.inputs[1].flat = 1, step * np.arange(300)
        engine.check(*call.launch())
