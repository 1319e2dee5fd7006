"""A LLaMA's sizes, under the names that Hugging Face's config.json gives them."""

import dataclasses
from typing import Any

from ..layers.rope import MAX_HEAD_DIM
from ..layers.rotary_config import rotary_arguments
from ..layers.scaling import frequencies
from ..layers.settings import Settings, read_config

LIMITS = {
    "vocab_size": 2**22,
    "hidden_size": 2**17,
    "intermediate_size": 2**19,
    "num_hidden_layers": 2**10,
    "num_attention_heads": 2**12,
    "max_position_embeddings": 2**24,
}
MAX_PARAMETERS = 2**39


@dataclasses.dataclass(frozen=True, kw_only=True)
class LlamaConfig:
    """The defaults are transformers', which describe LLaMA 7B."""

    vocab_size: int = 32000
    hidden_size: int = 4096
    intermediate_size: int = 11008
    num_hidden_layers: int = 32
    num_attention_heads: int = 32
    num_key_value_heads: int = None  # type: ignore[assignment]  # None becomes num_attention_heads
    head_dim: int = None  # type: ignore[assignment]  # None becomes hidden_size // num_attention_heads
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10000.0
    rope_scaling: dict[str, Any] | None = None
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    initializer_range: float = 0.02
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None
    pad_token_id: int | None = None

    def __post_init__(self) -> None:
        given = Settings(vars(self), "config")
        sizes = {key: given.count(key, limit=limit) for key, limit in LIMITS.items()}
        heads = sizes["num_attention_heads"]
        sizes["num_key_value_heads"] = given.count("num_key_value_heads", heads)
        if heads % sizes["num_key_value_heads"]:
            raise given.error("num_key_value_heads", f"to divide num_attention_heads, {heads}")
        if "head_dim" not in given and sizes["hidden_size"] % (2 * heads):
            raise given.error("hidden_size", f"to be an even multiple of num_attention_heads, {heads}")
        sizes["head_dim"] = given.count("head_dim", sizes["hidden_size"] // heads, limit=MAX_HEAD_DIM)
        if sizes["head_dim"] % 2:
            raise given.error("head_dim", "to be even")
        vars(self).update(sizes)
        for key in ("attention_bias", "mlp_bias", "tie_word_embeddings"):
            vars(self)[key] = given.flag(key, False)
        for key in ("rms_norm_eps", "initializer_range"):
            vars(self)[key] = given.number(key)
        for key in ("bos_token_id", "eos_token_id", "pad_token_id"):
            vars(self)[key] = _token_ids(key, vars(self)[key])
        vars(self).update(_rope_fields(self.to_dict()))

        projected = 2 * (heads + self.num_key_value_heads) * self.head_dim + 3 * self.intermediate_size
        weights = self.hidden_size * (self.num_hidden_layers * projected + 2 * self.vocab_size)
        if weights > MAX_PARAMETERS:
            raise ValueError(
                f"config: its sizes make {weights} parameters, past the limit of {MAX_PARAMETERS}"
            )

    @classmethod
    def from_config(cls, config: Any, **overrides: Any) -> "LlamaConfig":
        """From a Hugging Face config: a dict, a config object, or a path to config.json.

        `overrides` replace its keys. A feature that would change the results, and that this model lacks,
        is an error.
        """
        fields = {field.name for field in dataclasses.fields(cls)}
        values = read_config(config)
        if unknown := sorted(overrides.keys() - fields - values.keys()):
            raise TypeError(f"config: {unknown[0]} is not one of its keys, so it cannot be overridden")
        values.update(overrides)
        given = Settings(values, "config")
        _refuse_unsupported(given)
        for key in LIMITS.keys() - {"max_position_embeddings"}:
            given.get(key)  # a file without its sizes is not LLaMA 7B, but some other file
        values["model_type"] = "llama"
        rope = _rope_fields(values)
        if "rope_theta" in overrides:
            rope["rope_theta"] = overrides["rope_theta"]
        elif "rope_scaling" in overrides and "rope_theta" not in given.section("rope_scaling"):
            rope["rope_theta"] = rotary_arguments({**values, "rope_scaling": None})["base"]
        return cls(**{**{key: values[key] for key in fields if key in given}, **rope})

    def to_dict(self) -> dict[str, Any]:
        """What config.json holds, in the spelling that old and new versions of transformers read."""
        kind = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_act": "silu"}
        return {**kind, **dataclasses.asdict(self)}


def _rope_fields(values: dict[str, Any]) -> dict[str, Any]:
    rope = rotary_arguments(values)
    if rope["rotary_dim"] != rope["head_dim"]:
        raise ValueError("config: this LLaMA rotates whole heads, so partial_rotary_factor is not supported")
    if rope["base"] <= 1 or rope["head_dim"] > MAX_HEAD_DIM:
        raise ValueError(
            f"config: rope_theta needs to be above 1, and head_dim within the limit of {MAX_HEAD_DIM}"
        )
    frequencies(
        rope["head_dim"], rope["base"], rope["max_positions"], rope["scaling"] or {}
    )  # checks the keys
    return {"rope_theta": rope["base"], "rope_scaling": rope["scaling"]}


def _token_ids(key: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [Settings({key: item}, "config").count(key, least=-1) for item in value]
    return None if value is None else Settings({key: value}, "config").count(key, least=-1)


def _refuse_unsupported(given: Settings) -> None:
    supported = {
        "model_type": given.name("model_type", "llama") == "llama",
        "hidden_act": given.name("hidden_act", "silu") in ("silu", "swish"),
        "attention_dropout": given.number("attention_dropout", 0, or_zero=True) == 0,
        "rope_interleaved": not given.flag("rope_interleaved", False),
        "sliding_window": "sliding_window" not in given,
        "quantization_config": "quantization_config" not in given,
    }
    for key, fine in supported.items():
        if not fine:
            raise ValueError(f"config: {key} is {given.get(key)!r:.80}, which this LLaMA does not support")
