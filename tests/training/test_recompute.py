"""`recompute()` in a graph runs our operators again. Equal gradients cannot show that, so kernels are counted."""

from collections import Counter

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn
from mindspore.train.anf_ir_pb2 import ModelProto

import ms_custom_ops as mco
from ms_custom_ops.specs import normal

SHAPE = (1, 4, 2, 16)


class Block(nn.Cell):
    """Somebody's own cell. The gradient of each operator needs the result of the one before."""

    def __init__(self, backend):
        super().__init__()
        self.norm, self.backend = mco.RMSNorm(16, backend=backend), backend
        self.rotary = mco.RotaryEmbedding(16, 4, backend=backend)

    def construct(self, x):
        gated = mco.swiglu(self.norm(x), x, backend=self.backend)
        q, k = self.rotary(gated, x)
        mixed = mco.attention(q, k, gated, backend=self.backend)
        return ms.ops.tanh(mixed) * x


class Gradients(nn.Cell):
    def __init__(self, backend, recomputed):
        super().__init__()
        self.blocks = nn.SequentialCell([Block(backend) for _ in range(3)])
        for index in recomputed:
            self.blocks[index].recompute()

    def construct(self, x):
        return ms.value_and_grad(self.blocks)(x)[1]


def run(net):
    return net(ms.Tensor(normal(SHAPE, "float32", 0))).asnumpy()


def kernels(net):
    """Of the compiled graph: ours by their symbols."""
    nodes = ModelProto.FromString(net.get_func_graph_proto()).graph.node
    return Counter(
        next((each.value.str_val for each in node.attribute if each.name == "reg_op_name"), node.op_type)
        for node in nodes
    )


@pytest.mark.parametrize(
    ("backend", "again"),
    [("cpu", ["McoRmsNorm", "McoSwiglu", "McoRopeQk", "McoAttention"]), ("reference", ["Softmax"])],
)
def test_the_operators_of_a_recomputed_block_and_of_no_other_run_again(backend, again, graph_mode):
    plain, net = Gradients(backend, []), Gradients(backend, [1])
    np.testing.assert_array_equal(run(net), run(plain))
    more = kernels(net) - kernels(plain)
    assert {name: more[name] for name in again} == dict.fromkeys(again, 1)
    assert not [name for name in more if name.endswith("Grad")]
