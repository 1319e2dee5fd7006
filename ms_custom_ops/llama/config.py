"""A LLaMA's sizes, under the names that Hugging Face's config.json gives them."""

import contextlib
import dataclasses
import numbers
import os
import re
from typing import Any

from ..layers.rope import MAX_HEAD_DIM
from ..layers.rotary.config import rotary_arguments
from ..layers.rotary.scaling import ORIGINAL, frequencies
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
TOKEN_KEYS = ("bos_token_id", "eos_token_id", "pad_token_id")
FULL, SLIDING = "full_attention", "sliding_attention"


@dataclasses.dataclass(frozen=True)
class _Family:
    options: tuple[str, ...]  # which of _OPTIONS its class in transformers reads
    absent: dict[str, Any]  # what a key means when a file leaves it out


_OPTIONS = ("attention_bias", "mlp_bias", "sliding_window", "layer_types")
_LLAMA = {"bos_token_id": 1, "eos_token_id": 2}
_MISTRAL = {**_LLAMA, "num_key_value_heads": 8, "max_position_embeddings": 2**17}
_QWEN = {
    "num_key_value_heads": 32,
    "max_position_embeddings": 2**15,
    "use_sliding_window": False,
    "sliding_window": 4096,
    "max_window_layers": 28,
}
_FAMILIES = {
    "llama": _Family(("attention_bias", "mlp_bias"), _LLAMA),
    "mistral": _Family(("sliding_window",), {**_MISTRAL, "sliding_window": 4096}),
    "qwen2": _Family(("sliding_window", "layer_types"), _QWEN),
    "qwen3": _Family(("attention_bias", "sliding_window", "layer_types"), {**_QWEN, "head_dim": 128}),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class LlamaConfig:
    """The defaults are transformers', which describe LLaMA 7B, whatever the `model_type`.

    Only the ids of the tokens that begin and end a text default to their family's.
    """

    model_type: str = "llama"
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
    sliding_window: int | None = None
    layer_types: tuple[str, ...] | None = None  # None: the window, if there is one, covers every layer
    tie_word_embeddings: bool = False
    initializer_range: float = 0.02
    bos_token_id: int | None = ...  # type: ignore[assignment]
    eos_token_id: int | list[int] | None = ...  # type: ignore[assignment]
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
        vars(self).update(_window_fields(given), model_type=_model_type(given))
        for key in TOKEN_KEYS:
            ids = vars(self)[key]
            vars(self)[key] = (
                _FAMILIES[self.model_type].absent.get(key) if ids is ... else token_ids(key, ids)
            )
        for key in _OPTIONS:
            if vars(self)[key] and key not in _FAMILIES[self.model_type].options:
                raise ValueError(
                    f"config: {key} is {given.get(key)!r:.80}, which model_type '{self.model_type}' does not have"
                )
        vars(self).update(_rope_fields(self.to_dict()))

        projected = 2 * (heads + self.num_key_value_heads) * self.head_dim + 3 * self.intermediate_size
        weights = self.hidden_size * (self.num_hidden_layers * projected + 2 * self.vocab_size)
        if weights > MAX_PARAMETERS:
            raise ValueError(
                f"config: its sizes make {weights} parameters, past the limit of {MAX_PARAMETERS}"
            )

    @property
    def windows(self) -> tuple[int | None, ...]:
        """For each layer, how many keys a token sees, its own included. None is all that precede it."""
        kinds = self.layer_types or (SLIDING,) * self.num_hidden_layers
        return tuple(self.sliding_window if kind == SLIDING else None for kind in kinds)

    @property
    def qkv_bias(self) -> bool:
        return self.attention_bias or self.model_type == "qwen2"

    @property
    def o_bias(self) -> bool:
        return self.attention_bias

    @property
    def qk_norm(self) -> bool:
        """Whether each head of q and k passes an RMSNorm before RoPE."""
        return self.model_type == "qwen3"

    @classmethod
    def from_config(cls, config: Any, **overrides: Any) -> "LlamaConfig":
        """From a Hugging Face config: a dict, a config object, or a path to config.json.

        `overrides` replace its keys. A feature that would change the results, and that this model lacks,
        is an error.
        """
        fields = {field.name for field in dataclasses.fields(cls)}
        stored = read_config(config)
        model_type = _model_type(Settings({**stored, **overrides}, "config"))
        family = _FAMILIES[model_type]
        stored = {**family.absent, **stored}
        known = (fields | stored.keys() | {"rope_parameters", "is_causal"}) - {"dtype", "torch_dtype"}
        if unknown := sorted(overrides.keys() - known):
            raise TypeError(f"config: {unknown[0]} is not one of its keys, so it cannot be overridden")
        for key in {"attention_bias", "mlp_bias"}.difference(family.options):
            stored.pop(key, None)  # transformers ignores it, and a checkpoint that has such biases is refused
        if model_type == "llama":
            stored.pop("layer_types", None)
        values = {**stored, **overrides, **_rope_overrides(stored, overrides), "model_type": model_type}
        given = Settings(values, "config")
        _refuse_unsupported(values)
        for key in LIMITS.keys() - {"max_position_embeddings"}:
            given.get(key)  # a file without its sizes is not LLaMA 7B, but some other file
        arguments: dict[str, Any] = {
            key: values.get(key) for key in fields if key in given or key in TOKEN_KEYS
        }
        arguments.update(_rope_fields(values))
        if "layer_types" in family.options:
            arguments.update(_qwen_windows(given))
        return cls(**arguments)

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str], **overrides: Any) -> "LlamaConfig":
        """The config that `LlamaForCausalLM.from_pretrained` would use. No weights are fetched."""
        from .storage.source import CONFIG, Source, take_hub_options

        source = Source(name_or_folder, **take_hub_options(overrides))
        return cls.from_config(source.base().require(CONFIG), **overrides)

    def to_dict(self) -> dict[str, Any]:
        """What config.json holds, in the spelling that old and new versions of transformers read."""
        options = _FAMILIES[self.model_type].options
        values = {
            key: x for key, x in dataclasses.asdict(self).items() if key in options or key not in _OPTIONS
        }
        if "layer_types" in options:
            kinds = [SLIDING if window else FULL for window in self.windows]
            values.update(
                layer_types=kinds, use_sliding_window=SLIDING in kinds, max_window_layers=kinds.count(FULL)
            )
        return {"architectures": [f"{self.model_type.title()}ForCausalLM"], "hidden_act": "silu", **values}


def _model_type(given: Settings) -> str:
    if (name := given.name("model_type", "llama")) not in _FAMILIES:
        raise ValueError(
            f"config: model_type is {name!r:.80}, which this LLaMA does not support. "
            f"It takes {', '.join(_FAMILIES)}"
        )
    return name


def _qwen_windows(given: Settings) -> dict[str, Any]:
    if not given.flag("use_sliding_window", False) or "sliding_window" not in given:
        return {"sliding_window": None}
    layers = given.count("num_hidden_layers", limit=LIMITS["num_hidden_layers"])
    first = given.count("max_window_layers", least=0)
    return {"layer_types": given.get("layer_types", [FULL if i < first else SLIDING for i in range(layers)])}


def _window_fields(given: Settings) -> dict[str, Any]:
    """In one spelling, so that equal models have equal configs."""
    window = given.count("sliding_window") if "sliding_window" in given else None
    if "layer_types" not in given:
        return {"sliding_window": window}
    listed = given.get("layer_types")
    kinds = tuple(str(kind).strip().lower() for kind in listed) if isinstance(listed, list | tuple) else ()
    if set(kinds) == {FULL}:
        return {"sliding_window": None, "layer_types": None}
    if len(kinds) != given.count("num_hidden_layers") or set(kinds) - {FULL, SLIDING}:
        raise given.error("layer_types", f"'{FULL}' or '{SLIDING}' for each layer")
    if window is None:
        raise given.error("layer_types", "a sliding_window, and in a file use_sliding_window")
    return {"sliding_window": window, "layer_types": kinds if FULL in kinds else None}


def _rope_overrides(stored: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """An override in either spelling replaces the scaling in both. The base stays, unless one names it."""
    spellings = ("rope_scaling", "rope_parameters")
    if not overrides.keys() & {"rope_theta", *spellings}:
        return {}
    old, new = (
        [Settings(values, "config").section(key) for key in spellings] for values in (stored, overrides)
    )
    bases = [place.get("rope_theta") for place in (overrides, *new, *old, stored)]
    scaling = next(filter(None, new if overrides.keys() & set(spellings) else old), {})
    return {
        "rope_theta": next((base for base in bases if base is not None), None),
        "rope_scaling": {key: value for key, value in scaling.items() if key != "rope_theta"} or None,
        "rope_parameters": None,
    }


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
    return {"rope_theta": rope["base"], "rope_scaling": with_numbers(rope["scaling"])}


def with_numbers(value: Any, key: str = "") -> Any:
    """With JSON's own numbers and flags in place of NumPy's, and of those written as strings."""
    if isinstance(value, dict):
        return {name: with_numbers(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_numbers(item, key) for item in value]
    if (word := str(value).strip().lower()) in ("true", "false"):
        return word == "true"
    if isinstance(value, str | numbers.Real):
        with contextlib.suppress(ValueError):
            return int(float(value)) if key == ORIGINAL or word.lstrip("-").isdecimal() else float(value)
    return value


def token_ids(key: str, value: Any, source: str = "config") -> Any:
    if isinstance(value, list | tuple):
        return [Settings({key: item}, source).count(key, least=-1) for item in value]
    return None if value is None else Settings({key: value}, source).count(key, least=-1)


# Keys with which other families change the arithmetic. A key that is not named in this file, or in RoPE's, has no
# effect on these four families in transformers either.
_FOREIGN = re.compile(
    r"softcap|alibi|expert|(attention|embedding|residual)_multiplier|(logits?|attn)_scal|scale_(emb|depth)|clip_qkv"
    r"|qk_(layer)?norm|no_rope|parallel_(attn|residual)|kv_shar|attention_chunk|bidirectional|cross_attention"
    r"|per_layer_config|is_encoder_decoder|transformers_weights|^extra_files"
)


def _refuse_unsupported(values: dict[str, Any]) -> None:
    given = Settings(values, "config")
    supported = {
        **{key: not with_numbers(value) for key, value in values.items() if _FOREIGN.search(key)},
        "is_causal": given.flag("is_causal", True),
        "auto_map": not any(key.startswith("AutoModel") for key in given.section("auto_map")),  # its own code
        "hidden_act": given.name("hidden_act", "silu") in ("silu", "swish"),
        "attention_dropout": given.number("attention_dropout", 0, or_zero=True) == 0,
        "rope_interleaved": not given.flag("rope_interleaved", False),
        "sliding_window": "sliding_window" not in given or given.get("model_type") != "llama",
        "layer_types": "layer_types" not in given
        or given.get("model_type") != "mistral",  # that is Ministral
        "quantization_config": "quantization_config" not in given,
    }
    for key, fine in supported.items():
        if not fine:
            raise ValueError(f"config: {key} is {given.get(key)!r:.80}, which this LLaMA does not support")
