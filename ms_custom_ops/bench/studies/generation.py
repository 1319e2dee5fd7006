"""ms for SmolLM2-135M, in float32, to read 128 tokens and generate 64, after a first call."""

from collections.abc import Iterator

from ...llama import LlamaConfig, LlamaForCausalLM
from ..timing import turn_of
from . import Figures, Setup, Verdict, _smollm2, ratios

DEFAULT = True
LENGTH, COUNT = 128, 64


def measure(setup: Setup) -> Figures:
    model = LlamaForCausalLM(LlamaConfig(**_smollm2.CONFIG), backend=setup.backend)
    turns = {"ours": turn_of(lambda: model.generate(_smollm2.token_ids(LENGTH), COUNT))}
    if setup.torch and _smollm2.has_transformers():
        turns["transformers"] = setup.torch.turn(_smollm2.their_generation, LENGTH, COUNT)
    return setup.milliseconds(turns, 3)


def targets(figures: Figures) -> Iterator[Verdict]:
    yield Verdict("Generation over transformers", 1.5, False, ratios(figures, "transformers", "ours"))
