"""`recompute()` on the stand-in, where launches can be counted."""

from collections import Counter

import mindspore as ms
import pytest

from ..training.test_recompute import Gradients, run
from .stand_in.device import recording


def launched(net):
    with recording() as launches:
        run(net)
        return Counter(name.removeprefix("aclnn") for name, _ in launches())


@pytest.mark.parametrize("compiled", ["the step", "the forward pass"])
def test_a_recomputed_block_launches_its_kernels_again(compiled):
    def make(recomputed):
        net = Gradients("ascend", recomputed)
        return ms.jit(net) if compiled == "the step" else ms.grad(ms.jit(net.blocks))

    more = launched(make([0, 1])) - launched(make([]))
    again = ["McoRmsNorm", "McoSwiglu", "McoRopeQk", "FlashAttentionScore"]
    assert {name: more[name] for name in again} == dict.fromkeys(again, 2)
