"""ms for SmolLM2-135M to read 128 tokens and generate 64, after a first call; and to a chat turn's first token.

Weights are float32 unless named. The adapter has rank 8 and is not merged; merged, the model is `ours`. `own loop`
calls `model(ids, cache=cache)` for each token. A chat turn has a question of 32 tokens and an answer of 32.
"""

from collections.abc import Iterator

import mindspore as ms
import numpy as np

from ... import llama
from ..timing import Turn, turn_of
from . import Figures, Setup, Verdict, _smollm2, ratios

DEFAULT = True
LENGTH, COUNT = 128, 64
MESSAGE = 32


def _generation(model: llama.LlamaForCausalLM) -> Turn:
    return turn_of(lambda: model.generate(_smollm2.token_ids(LENGTH), COUNT))


def _own_loop(model: llama.LlamaForCausalLM) -> Turn:
    def loop() -> object:
        cache, ids = llama.KVCache(), _smollm2.token_ids(LENGTH)
        for _ in range(COUNT):
            ids = model(ms.Tensor(ids), cache=cache).asnumpy()[:, -1:].argmax(-1)
        return ids

    return turn_of(loop)


def _first_token(model: llama.LlamaForCausalLM, turn: int) -> Turn:
    """Each call asks a new question, so the cache serves only the turns before it."""
    cache, earlier = llama.KVCache(), _smollm2.token_ids((turn - 1) * 2 * MESSAGE)
    random = np.random.default_rng(turn)

    def ask() -> object:
        question = random.integers(0, model.config.vocab_size, (1, MESSAGE))
        return model.generate(np.hstack([earlier, question]), 1, cache=cache)

    return turn_of(ask)


def measure(setup: Setup) -> Figures:
    model, narrow, adapted = (
        llama.LlamaForCausalLM(llama.LlamaConfig(**_smollm2.CONFIG), dtype=dtype, backend=setup.backend)
        for dtype in (ms.float32, ms.bfloat16, ms.float32)
    )
    adapted.add_lora(8)
    turns = {"ours": _generation(model), "bfloat16": _generation(narrow), "adapter": _generation(adapted)}
    turns["own loop"] = _own_loop(model)
    if setup.torch and _smollm2.has_transformers():
        turns["transformers"] = setup.torch.turn(_smollm2.their_generation, LENGTH, COUNT)
    chat = {f"{name} turn": _first_token(model, turn) for name, turn in (("first", 1), ("tenth", 10))}
    return setup.milliseconds(turns, 3) | setup.milliseconds(chat)


def targets(figures: Figures) -> Iterator[Verdict]:
    yield Verdict("Generation over transformers", 1.5, False, ratios(figures, "transformers", "ours"))
    yield Verdict("Speed with bfloat16 weights over float32", 1.5, False, ratios(figures, "ours", "bfloat16"))
    yield Verdict(
        "Speed with an adapter over the merged model", 0.8, False, ratios(figures, "ours", "adapter")
    )
    yield Verdict("A loop of one's own over generate", 1.5, True, ratios(figures, "own loop", "ours"))
    yield Verdict("The tenth turn's wait over the first's", 1.25, True, ratios(figures, "tenth", "first"))
