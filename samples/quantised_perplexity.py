"""A model's perplexity with float MLP activations, and with the INT8 ones of `swiglu_quant`.

The down projection stays in float32 here, so the difference is that of the activations alone.
"""

import argparse
import math
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops
from tqdm import tqdm

import ms_custom_ops as mco
from ms_custom_ops.backends import choice
from ms_custom_ops.finetune import command, corpus, models
from ms_custom_ops.finetune.command import positive
from ms_custom_ops.llama import LlamaForCausalLM, LlamaMLP


class QuantisedMLP(nn.Cell):
    """Each column is divided by its `smooth` factor again after quantisation, as a down weight would be."""

    def __init__(self, mlp: LlamaMLP) -> None:
        super().__init__(auto_prefix=False)
        self.mlp, self.smooth, self.largest = mlp, None, 1e-3

    def construct(self, x: Tensor) -> Tensor:
        gate, up, backend = self.mlp.gate_proj(x), self.mlp.up_proj(x), self.mlp.backend
        q, scale = mco.swiglu_quant(gate, up, self.smooth, backend=backend)
        y = ops.cast(q, ms.float32) * scale.expand_dims(-1)
        if self.smooth is not None:
            return self.mlp.down_proj(y / self.smooth)
        exact = mco.swiglu(gate, up, backend=backend).asnumpy()
        self.largest = np.maximum(self.largest, np.abs(exact).max((0, 1)))
        return self.mlp.down_proj(y)


def perplexity(model: LlamaForCausalLM, windows: np.ndarray, name: str) -> float:
    losses = [
        float(model(Tensor(ids), Tensor(ids))) for ids in tqdm(windows, name, leave=False, disable=None)
    ]
    return math.exp(np.mean(losses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a hub name or a folder")
    parser.add_argument("--text", metavar="FILE", type=Path, help="default: Python's language reference")
    parser.add_argument("--encoding", default="utf-8", help="of the text, if it has no byte-order mark")
    parser.add_argument("--windows", type=positive, default=8, help="to score (default: 8)")
    parser.add_argument("--length", type=positive, default=256, help="tokens in a window (default: 256)")
    parser.add_argument("--backend", choices=choice.BACKENDS)
    args = parser.parse_args()

    text = corpus.read_text(args.text, args.encoding) if args.text else corpus.builtin_text()
    tokens = np.array(models.Checkpoint(args.model).tokenizer().encode(text, verbose=False), np.int32)
    first, second = np.array_split(tokens, 2)  # the factors come from text that is not scored
    calibration = corpus.random_batches(first, 2, 1, args.length)
    windows = corpus.random_batches(second, args.windows, 1, args.length)

    model = LlamaForCausalLM.from_pretrained(args.model, backend=args.backend)
    print(f"perplexity, float32:        {perplexity(model, windows, 'float32'):.3f}")
    for block in model.model.layers:
        block.mlp = QuantisedMLP(block.mlp)
    perplexity(model, calibration, "calibrating")
    factors = [block.mlp.largest for block in model.model.layers]
    print(f"perplexity, INT8:           {perplexity(model, windows, 'INT8'):.3f}")
    for block, largest in zip(model.model.layers, factors, strict=True):
        block.mlp.smooth = Tensor(largest**-0.5, ms.float32)  # damps the columns that tend to be large
    print(f"perplexity, INT8, smoothed: {perplexity(model, windows, 'smoothed'):.3f}")


if __name__ == "__main__":
    command.run(main)
