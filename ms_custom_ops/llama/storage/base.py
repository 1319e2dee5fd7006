"""The checkpoint that an adapter names as its base."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...layers.settings import read_json
from ..config import TOKEN_KEYS, LlamaConfig
from . import adapters, checkpoint
from .source import CONFIG, Source


@dataclasses.dataclass(frozen=True)
class Base:
    name: str  # a folder, or a name on the hub
    revision: str | None
    folder: Path  # that holds its files


def find(model: Any, candidates: Sequence[Base]) -> Base:
    """The first whose files, as they are now, give the model without its adapter."""
    reasons = []
    for base in candidates:
        try:
            _compare(model, Source(base.folder))
        except (OSError, ValueError) as error:
            reasons.append(f"'{base.name}' is not its base: {error}")
        else:
            return base
    raise ValueError(
        f"save_adapter: the adapter would not load as this model, since "
        f"{reasons[0] if reasons else 'its base was never saved'}. "
        "Call merge_lora and save_pretrained. Next time, call save_pretrained before add_lora."
    )


def _compare(model: Any, source: Source) -> None:
    if not (differing := _differing_fields(model.config, read_json(source.require(CONFIG)))):
        differing = checkpoint.differing(
            checkpoint.weights_of(source), adapters.base_weights(model), source.name
        )
    if differing:
        raise ValueError(f"the model has another {differing}")


def _differing_fields(config: LlamaConfig, keys: dict[str, Any]) -> str:
    """Of those that the arithmetic depends on, beyond the weights."""
    try:
        stored = LlamaConfig.from_config(keys)
    except ValueError:  # it loads only with overrides, so never as another model unasked
        return ""
    idle = {*TOKEN_KEYS, "initializer_range", "tie_word_embeddings"}
    if not config.rope_scaling:
        idle.add("max_position_embeddings")
    return ", ".join(
        key for key, value in vars(config).items() if key not in idle and value != vars(stored)[key]
    )
