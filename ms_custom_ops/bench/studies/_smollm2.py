"""SmolLM2-135M with random weights, and transformers' side of the study of generation."""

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


def their_generation(length: int, count: int) -> Run:
    import torch
    import transformers

    model: Any = transformers.LlamaForCausalLM(transformers.LlamaConfig(**CONFIG, eos_token_id=None)).eval()
    ids = torch.tensor(token_ids(length))
    return lambda: model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count)
