"""RoPE in every layout, with every shape of tables and positions."""

import pytest

from ms_custom_ops.specs.rope import rope_call

from .checks import check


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
