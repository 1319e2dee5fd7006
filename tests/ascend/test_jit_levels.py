"""tests/ops runs graphs at level O0. These are its calls at O1."""

import mindspore as ms
import pytest

from tests.ops.checks import COMPILED, SMALL, check


def at_o1(net):
    net.set_jit_config(ms.JitConfig(jit_level="O1"))
    return net


@pytest.mark.parametrize("label", COMPILED)
def test_values_and_gradients_at_o1(label, graph_mode):
    check(SMALL[label]("float32", 3), "ascend", at_o1)
