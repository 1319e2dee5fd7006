"""SmolLM2-135M with random weights, and transformers' side of the studies of the whole model."""

import importlib.util
from typing import Any

import numpy as np

from ..timing import Run

CONFIG: dict[str, Any] = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}


def token_ids(length: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, CONFIG["vocab_size"], (1, length))


def has_transformers() -> bool:
    return importlib.util.find_spec("transformers") is not None


def _their_model() -> Any:
    import transformers

    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**CONFIG, eos_token_id=None))


def their_step(length: int, compiled: bool) -> Run:
    import torch

    model = _their_model().train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step(ids: Any) -> None:
        model(ids, labels=ids, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    step(torch.tensor(token_ids(2)))  # so that the optimiser's state exists
    if compiled:  # the blocks share one compilation, where the whole model would take minutes
        for layer in model.model.layers:
            layer.compile(dynamic=False)
        model.loss_function = torch.compile(model.loss_function, dynamic=False)
    return lambda: step(torch.tensor(token_ids(length)))


def their_generation(length: int, count: int) -> Run:
    import torch

    model, ids = _their_model().eval(), torch.tensor(token_ids(length))
    return lambda: model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count)
