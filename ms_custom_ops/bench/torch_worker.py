"""PyTorch's side of the benchmark. It runs as a process of its own, without MindSpore.

Each line of input is a JSON request, and gets a line in reply.
"""

import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional


def swiglu(gate: Any, up: Any) -> Any:
    return functional.silu(gate) * up


def rope(q: Any, k: Any, cos: Any, sin: Any) -> Any:
    """The formula as LLaMA models write it."""

    def turn(x: Any) -> Any:
        first, second = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat((-second, first), -1) * sin[:, None]

    return turn(q), turn(k)


def rope_by_halves(q: Any, k: Any, cos: Any, sin: Any) -> Any:
    """The same, rewritten by hand so that the compiler needs no masked loads."""
    (cos_a, cos_b), (sin_a, sin_b) = cos[:, None].chunk(2, -1), sin[:, None].chunk(2, -1)

    def turn(x: Any) -> Any:
        a, b = x.chunk(2, -1)
        return torch.cat((a * cos_a - b * sin_a, b * cos_b + a * sin_b), -1)

    return turn(q), turn(k)


def rms_norm(x: Any, weight: Any) -> Any:
    return functional.rms_norm(x, weight.shape, weight, 1e-6)


def add_rms_norm(x: Any, residual: Any, weight: Any) -> Any:
    total = x + residual
    return rms_norm(total, weight), total


def swiglu_quant(gate: Any, up: Any) -> Any:
    y = swiglu(gate.float(), up.float())
    scale = y.abs().amax(-1, keepdim=True) / 127
    return (y / scale).round().to(torch.int8), scale


def linear_swiglu(x: Any, w_gate: Any, w_up: Any) -> Any:
    return swiglu(functional.linear(x, w_gate), functional.linear(x, w_up))


def block(x: Any, cos: Any, sin: Any, *weights: Any) -> Any:
    norm_in, wq, wk, wv, wo, norm_mlp, w_gate, w_up, w_down = weights
    normed = rms_norm(x, norm_in)
    q, k, v = (functional.linear(normed, w).unflatten(-1, (-1, cos.shape[-1])) for w in (wq, wk, wv))
    q, k, v = (part.transpose(1, 2) for part in (*rope(q, k, cos, sin), v))
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    normed, x = add_rms_norm(functional.linear(mixed.transpose(1, 2).flatten(2), wo), x, norm_mlp)
    return x + functional.linear(linear_swiglu(normed, w_gate, w_up), w_down)


def blocks(x: Any, cos: Any, sin: Any, *weights: Any) -> Any:
    for first in range(0, len(weights), 9):
        x = block(x, cos, sin, *weights[first : first + 9])
    return x


def prepare(
    name: str, compiled: bool, shapes: list[list[int]], dtype: str, trained: list[int]
) -> Callable[[], Any]:
    function = torch.compile(globals()[name], dynamic=False, fullgraph=True) if compiled else globals()[name]
    inputs = [torch.randn(shape).to(getattr(torch, dtype)) for shape in shapes]
    if name == "blocks":
        inputs[3:] = [weight * 0.02 for weight in inputs[3:]]
    if not trained:
        return lambda: function(*inputs)
    leaves = [inputs[i].requires_grad_() for i in trained]
    outputs = function(*inputs)
    douts = [torch.randn_like(y) for y in (outputs if isinstance(outputs, tuple) else [outputs])]
    return lambda: torch.autograd.grad(function(*inputs), leaves, douts)


def serve() -> None:
    turn_of = runpy.run_path(str(Path(__file__).with_name("timing.py")))["turn_of"]
    replies, sys.stdout = sys.stdout, sys.stderr
    turns: list[Any] = []
    for line in sys.stdin:
        verb, argument = json.loads(line)
        if verb == "prepare":
            turns.append(turn_of(prepare(**argument)))
            reply: Any = len(turns) - 1
        elif verb == "turn":
            reply = turns[argument]()
        else:
            turns.clear()
            torch.compiler.reset()
            reply = None
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
