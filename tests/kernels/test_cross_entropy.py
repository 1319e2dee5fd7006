"""The precision of the loss's softmax, and rows that stress its kernels."""

import numpy as np
import pytest

from ms_custom_ops.specs import DTYPES, normal
from ms_custom_ops.specs.cross_entropy import CrossEntropy, cross_entropy_call
from ms_custom_ops.specs.softmax_part import part_call

from .engines import CPU_ENGINES, ENGINES

WIDTH = 256_000


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("softcap", [None, 30.0])
def test_the_softmax_sums_to_one(engine, softcap):
    """In rows of equal values, rounding errors all lean the same way."""
    level = np.full((2, WIDTH), 1.1, np.float32)
    level[1, -1] = 13.3
    rising = np.linspace(20, 21, WIDTH, dtype=np.float32)
    logits = np.vstack([normal([2, WIDTH], "float32", 0, 3) + np.float32([[0], [-17]]), level, rising])
    call = CrossEntropy([logits, np.zeros(5, np.int32)], {"softcap": softcap, "reduction": "none"})
    outputs = engine.check(*call.launch())
    (grad,) = engine.check(*call.gradient_launch([np.ones(5, np.float32)], outputs))
    if not softcap:  # the gradient is the softmax, less 1 at the label
        assert np.abs(grad.sum(-1, np.float64)).max() <= 1e-6


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_awkward_shapes(engine, dtype):
    """Many rows in a tile, rows too far apart for a repeat stride, and a ragged last chunk."""
    for shape in [(1500, 3), (423, 92), (200, 128), (50, 2100), (4, 50257)]:
        engine.check_both_ways(cross_entropy_call(shape, dtype, label_smoothing=0.1))


@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_more_chunks_than_one_merge_takes(engine):
    engine.check_both_ways(cross_entropy_call([1, 1_000_003], "float16", label_smoothing=0.1))


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("width", [5, 40_001])
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1}, {"softcap": 30.0}], ids=str)
def test_rows_that_are_not_finite(engine, width, options):
    logits = normal([6, width], "float32", 0)
    logits[[0, 1, 2, 3], [-1, -1, -1, 0]] = np.inf, np.nan, -np.inf, -np.inf
    logits[4], logits[5, 1:] = -np.inf, np.finfo(np.float32).min / 2
    engine.check_both_ways(CrossEntropy([logits, np.zeros(6, np.int32)], {**options, "reduction": "none"}))


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("width", [5, 40_001])
def test_a_logit_of_minus_infinity_adds_nothing_to_the_entropy(engine, width):
    call = part_call([7, width], "float32", whole=True, temperature=0.7)
    logits, labels = call.inputs
    labels[:] = width - 1
    logits[1, 2], logits[3, :-2], logits[4, 0], logits[5, 0] = -np.inf, -np.inf, np.inf, np.nan
    (part,) = engine.check(*call.launch())
    assert np.isfinite(part[:, [1, 3]]).all() and np.isnan(part[1, [4, 5]]).all()
    engine.check(*call.gradient_launch(call.douts(), [part]))


@pytest.mark.parametrize("engine", CPU_ENGINES, ids=str)
def test_no_gradient_is_subnormal(engine):
    """They would slow the matrix products that follow."""
    call = CrossEntropy([np.linspace(-120, 0, 4000, dtype=np.float32)[None], np.zeros(1, np.int32)])
    (grad,) = engine.check(*call.gradient_launch([np.float32(1e-6)], engine.run(*call.launch())))
    assert np.abs(grad[grad != 0]).min() > 1e-30
