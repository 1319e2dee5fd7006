"""generation_config.json: the settings with which a checkpoint is meant to generate."""

from pathlib import Path
from typing import Any

from ...layers.settings import read_json
from ..config import TOKEN_KEYS, LlamaConfig, token_ids, with_numbers

# Older checkpoints keep these in config.json, where transformers looks if there is no generation_config.json.
IN_CONFIG = frozenset({
    "bad_words_ids", "begin_suppress_tokens", "diversity_penalty", "do_sample", "early_stopping",
    "encoder_no_repeat_ngram_size", "encoder_repetition_penalty", "epsilon_cutoff", "eta_cutoff",
    "exponential_decay_length_penalty", "force_words_ids", "forced_bos_token_id", "forced_eos_token_id",
    "guidance_scale", "length_penalty", "max_length", "max_new_tokens", "max_time", "min_length",
    "min_new_tokens", "min_p", "no_repeat_ngram_size", "num_beam_groups", "num_beams", "num_return_sequences",
    "penalty_alpha", "remove_invalid_values", "renormalize_logits", "repetition_penalty", "sequence_bias",
    "stop_strings", "suppress_tokens", "temperature", "top_h", "top_k", "top_p", "typical_p",
})  # fmt: skip
_TEXT = ("stop_strings", "transformers_version")


def implied(config: LlamaConfig, stored: dict[str, Any]) -> dict[str, Any]:
    """The settings of a checkpoint that has only a config.json, whose keys are `stored`."""
    settings = {key: x for key, x in stored.items() if key in IN_CONFIG}
    settings.update({key: getattr(config, key) for key in TOKEN_KEYS})
    return tidy({key: x for key, x in settings.items() if x is not None}, "config")


def read(path: Path) -> dict[str, Any]:
    return tidy(read_json(path), str(path))


def tidy(settings: dict[str, Any], source: str) -> dict[str, Any]:
    """A copy with checked token ids, and JSON's own numbers."""
    ids = {key: token_ids(key, settings[key], source) for key in TOKEN_KEYS if key in settings}
    return {key: x if key in _TEXT else with_numbers(x) for key, x in {**settings, **ids}.items()}
