"""ms for each block's forward and backward pass: hidden 576, MLP 1536, 9 and 3 heads, 4 x 256 tokens."""

from collections.abc import Iterator
from typing import Any

import mindspore as ms

from ...llama import LlamaBlock, LlamaConfig
from ...specs import normal
from ..contenders import finished
from ..timing import ROUNDS, turn_of
from . import Figures, Setup, Verdict, _torch_block, ratios

DEFAULT = True


def measure(setup: Setup) -> Figures:
    config = LlamaConfig(
        hidden_size=576, intermediate_size=1536, num_attention_heads=9, num_key_value_heads=3
    )
    hidden = ms.Tensor(normal([4, 256, 576], "float32", 0))
    figures: Figures = {}
    # MindSpore runs a graph as small as one fused block in another way than a model's.
    for label, count in (("alone", 1), ("in a stack of two", 2)):
        turns = {}
        for name, backend in (("ours", setup.backend), ("reference", "reference")):
            net = ms.nn.SequentialCell([LlamaBlock(config, backend=backend) for _ in range(count)])
            turns[name] = turn_of(finished(_AllGradients(net), hidden))
        if setup.torch:
            turns["torch"] = setup.torch.turn(_torch_block.step, count)
        times = setup.milliseconds(turns, 3 * ROUNDS)
        figures |= {f"{label}, {name}": time / count for name, time in times.items()}
    return figures


class _AllGradients(ms.nn.Cell):
    def __init__(self, net: ms.nn.Cell) -> None:
        super().__init__()
        self.net, self.weights = net, ms.ParameterTuple(net.trainable_params())

    def construct(self, x: ms.Tensor) -> Any:
        return ms.value_and_grad(self.net, 0, self.weights)(x)


def targets(figures: Figures) -> Iterator[Verdict]:
    for place, needed in (("alone", 1.2), ("in a stack", 1.1)):
        yield Verdict(
            f"Block {place}, over reference", needed, False, ratios(figures, "reference", "ours", place)
        )
        yield Verdict(f"Block {place}, over PyTorch eager", 1, False, ratios(figures, "torch", "ours", place))
