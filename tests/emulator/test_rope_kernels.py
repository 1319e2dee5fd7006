"""The RoPE kernel against float64, on shapes that stress its tiling, on several chips."""

import numpy as np
import pytest

from ms_custom_ops.backends import library

LAYOUTS = {"BSHD": (0, (0, 1, 2, 3)), "BHSD": (1, (0, 2, 1, 3)), "SBHD": (2, (1, 0, 2, 3))}
DTYPES = [("float32", "float32"), ("float16", "float32"), ("float16", "float16"), ("bfloat16", "bfloat16")]
# batch, tokens, heads of q and k, head size, rotary width
SHAPES = [
    (0, 3, 2, 1, 8, 8),
    (2, 3, 0, 1, 8, 8),
    (1, 1, 1, 1, 2, 2),
    (3, 1, 32, 8, 128, 128),
    (1, 131, 9, 3, 64, 64),
    (2, 43, 7, 2, 92, 92),
    (2, 5, 3, 1, 81, 34),
    (1, 700, 1, 1, 32, 16),
    (1001, 2, 1, 1, 6, 4),
    (1, 2, 1003, 5, 16, 16),
    (1, 3, 2, 1, 4101, 2054),
]


def terms(x, cos, sin, interleaved, backward):
    """The two terms of the result, for x in BSHD and tables [B, S, R]."""
    x, cos, sin = x.astype(np.float64), cos.astype(np.float64)[:, :, None], sin.astype(np.float64)[:, :, None]
    width = cos.shape[-1]
    a, b = (
        (np.s_[0:width:2], np.s_[1:width:2])
        if interleaved
        else (np.s_[: width // 2], np.s_[width // 2 : width])
    )
    straight, crossed = x.copy(), np.zeros_like(x)
    straight[..., :width] *= cos
    crossed[..., a] = x[..., b] * (sin[..., b] if backward else -sin[..., a])
    crossed[..., b] = x[..., a] * (-sin[..., a] if backward else sin[..., b])
    return straight, crossed


def rope_qk(layout, q, k, cos, sin, positions, interleaved, backward):
    code, order = LAYOUTS[layout]
    lookup = positions is not None
    inputs = [
        q.transpose(order),
        k.transpose(order),
        cos,
        sin,
        positions if lookup else np.zeros(1, np.int32),
    ]
    outputs = library.load("emulator").run("rope_qk", inputs, [code, interleaved, lookup, backward])
    return [y.transpose(order) for y in outputs]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("dtype", "table_dtype"), DTYPES)
def test_awkward_shapes(layout, interleaved, dtype, table_dtype, soc, assert_within_bound):
    random = np.random.default_rng(0)
    for batch, tokens, q_heads, k_heads, size, width in SHAPES:
        q, k = (
            random.normal(size=(batch, tokens, heads, size)).astype(dtype) for heads in (q_heads, k_heads)
        )
        cos, sin = random.uniform(-1, 1, (2, tokens + 5, width)).astype(table_dtype)
        rows = np.sort(random.integers(0, tokens + 5, (batch, tokens)))  # runs, gaps and repeats
        for backward, lookup in [(False, False), (False, True), (True, False), (True, True)]:
            tables = (cos, sin, rows) if lookup else (cos[rows], sin[rows], None)
            for x, y in zip((q, k), rope_qk(layout, q, k, *tables, interleaved, backward), strict=True):
                assert_within_bound(y, *terms(x, cos[rows], sin[rows], interleaved, backward))
                assert y[..., width:].tobytes() == x[..., width:].tobytes()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("table_rows", [0, 4])
def test_only_tokens_outside_the_tables_are_nan(layout, dtype, table_rows):
    positions = np.array([[-1, 0, 1, 4, 5, 3], [2, 3, 4, 2**32, -(2**32), 0]])
    x, table = np.ones((2, 6, 3, 10), dtype), np.ones((table_rows, 6), dtype)
    outside = (positions < 0) | (positions >= table_rows)
    for y in rope_qk(layout, x, x, table, table, positions, False, False):
        assert (np.isnan(y.astype(np.float32)) == outside[:, :, None, None]).all()
