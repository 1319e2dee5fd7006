"""RoPE in every layout, with every shape of tables and positions, and with `tail` and `inverse`."""

import math

import pytest

import ms_custom_ops as mco
from ms_custom_ops.specs.rope import rope_call

from .checks import assert_close, check, tensor


def rope_forms():
    for layout in ("BSHD", "BHSD", "SBHD"):
        like_x = layout.replace("H", "1").replace("D", "R")
        for tables in ("SR", "1SR", "BSR", like_x, like_x.replace("B", "1")):
            yield {"layout": layout, "tables": tables}
        for positions in ("S", "1S", "BS"):
            yield {"layout": layout, "positions": positions, "position_dtype": "int64"}
    for form in ({"tables": "TR"}, {"tables": "T1R"}, {"positions": "T"}):
        yield {"layout": "THD", **form}


@pytest.mark.parametrize("form", list(rope_forms()), ids=lambda form: "-".join(form.values()))
@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_forms(form, interleaved, backend):
    # With batch == seq, a mixed-up axis passes every shape check.
    check(rope_call(3, 3, [2, 1], 12, "float32", interleaved=interleaved, rotary_dim=8, **form), backend)
    check(rope_call(2, 5, [3], 8, "float32", interleaved=interleaved, **form), backend)


@pytest.mark.parametrize("layout", ["BSHD", "BHSD", "SBHD", "THD"])
def test_rope_layouts_in_a_graph(layout, backend, graph_mode):
    check(rope_call(2, 5, [3, 1], 8, "float32", layout=layout, interleaved=True), backend)


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ({"tail": True}, [1, 2, -1.744977, 4.685622]),
        ({"tail": True, "inverse": True}, [1, 2, 4.986791, -0.363204]),
        ({"inverse": True}, [2.223244, 0.239134, 3, 4]),
    ],
)
def test_which_channels_turn_and_which_way(options, values, backend):
    x, cos, sin = tensor([[[[1, 2, 3, 4]]]]), tensor([[math.cos(1)] * 2]), tensor([[math.sin(1)] * 2])
    options = {**options, "backend": backend}
    for y in (mco.rope(x, cos, sin, **options), *mco.rope_qk(x, x, cos, sin, **options)):
        assert_close(y.flatten(), values)


def test_the_tail_of_q_and_k(backend, mode):
    form = {"interleaved": True, "positions": "BS", "tail": True, "inverse": True}
    check(rope_call(2, 3, [2, 1], 48, "bfloat16", rotary_dim=16, **form), backend)
