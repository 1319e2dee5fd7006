"""Microseconds of the host's work in PyNative mode on MindSpore's Ascend plugin, beside MindSpore's own operators.

All stages of a launch run on one thread. Over the stand-in for CANN, set STAND_IN_IDLE=1: launches then do nothing.
"""

from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ...llama import LlamaConfig, LlamaForCausalLM
from ...ops.rms_norm import rms_norm
from ...ops.rope import rope_qk
from ...ops.swiglu import swiglu_packed
from ...optimizer import AdamW
from ..process import Process
from ..timing import Run, compare, turn_of
from . import Figures, Setup, Verdict, ratios
from ._mint_llama import MintLlama

DEFAULT = True
CALLS = 8  # in a row, so that a gradient's own set-up counts for little
TOKENS = 16
CONFIG = LlamaConfig(
    vocab_size=256, hidden_size=128, intermediate_size=256, num_hidden_layers=4, num_attention_heads=2
)


def measure(setup: Setup) -> Figures:
    if setup.backend != "ascend":
        return {}
    with Process("the process that times the host", {"MS_DEV_HOST_BLOCKING_RUN": "1"}) as process:
        return process.call(_measure, setup.rounds)


def _measure(rounds: int | None) -> Figures:
    figures: Figures = {}
    for label, calls, ours, built_in in [*_operators(), *_step()]:
        times = compare({"ours": turn_of(ours), "built-in": turn_of(built_in)}, rounds)
        figures |= {f"{label} {name}": 1000 * timing.ms / calls for name, timing in times.items()}
    return figures


def _ones(*shape: int) -> Tensor:
    return Tensor(np.ones(shape), ms.bfloat16) * 1


def _operators() -> Iterator[tuple[str, int, Run, Run]]:
    x, weight, table = _ones(1, TOKENS, 2, 64), _ones(64), _ones(1, TOKENS, 1, 64)
    pairs: dict[str, tuple[Callable[[Tensor], Any], Callable[[Tensor], Any]]] = {
        "rms_norm": (lambda x: rms_norm(x, weight), lambda x: ops.rms_norm(x, weight)[0]),
        "rope_qk": (
            lambda x: rope_qk(x, x, table, table),
            lambda x: (
                ops.rotary_position_embedding(x, table, table),
                ops.rotary_position_embedding(x, table, table),
            ),
        ),
        "swiglu_packed": (swiglu_packed, ops.swiglu),
    }
    for name, functions in pairs.items():
        ours, built_in = (lambda x, call=call: [call(x) for _ in range(CALLS)] for call in functions)
        yield f"forward {name}", CALLS, _on(ours, x), _on(built_in, x)
        yield f"backward {name}", CALLS, _on(ms.grad(ours), x), _on(ms.grad(built_in), x)


def _on(function: Callable[..., Any], *arguments: Any) -> Run:
    return lambda: function(*arguments)


def _step() -> Iterator[tuple[str, int, Run, Run]]:
    ids = Tensor(np.arange(TOKENS)[None], ms.int32)
    model, twin = LlamaForCausalLM(CONFIG, dtype=ms.bfloat16).set_train(), MintLlama(CONFIG, TOKENS)
    ours, built_in = (ms.grad(net, None, net.trainable_params()) for net in (model, twin))
    yield "LLaMA", 1, _on(ours, ids, ids), _on(built_in, ids, ids)
    weights, gradients = model.trainable_params(), ours(ids, ids)
    yield "AdamW", 1, _on(AdamW(weights), gradients), _on(mint.optim.AdamW(weights), gradients)


def targets(figures: Figures) -> Iterator[Verdict]:
    for prefix, text, needed in (
        ("forward", "An eager call, over the built-in", 1.25),
        ("backward", "With its gradient, over the built-in", 1.0),
        ("LLaMA", "A LLaMA's loss and gradients, over one in mint", 1.2),
        ("AdamW", "AdamW, over mint's", 0.5),
    ):
        yield Verdict(text, needed, True, ratios(figures, "ours", "built-in", prefix))
