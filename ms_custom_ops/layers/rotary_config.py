"""From a Hugging Face config, in its old or its new spelling, to RotaryEmbedding's arguments."""

from collections.abc import Mapping
from typing import Any

from .scaling import ORIGINAL, scaling_type
from .settings import Settings

_DEFAULT_BASES = {"mixtral": 1e6, "gpt_oss": 150000.0}


def rotary_arguments(config: Mapping[str, Any], layer_type: str | None = None) -> dict[str, Any]:
    top = Settings(config, "config")
    model_type = top.name("model_type", "")
    scaling = _scaling(top, layer_type)
    if model_type == "phi3" and Settings(scaling, "config").name("type", "") in ("su", "yarn"):
        scaling["rope_type"] = "longrope"  # under its earlier names
    kind = scaling["rope_type"] = scaling_type(scaling)

    inner = Settings(scaling, "config")
    base = (inner if "rope_theta" in inner else top).number("rope_theta", _DEFAULT_BASES.get(model_type, 1e4))
    share = (inner if "partial_rotary_factor" in inner else top).number("partial_rotary_factor", 1)
    for key in ("type", "rope_theta", "partial_rotary_factor"):
        scaling.pop(key, None)
    if kind == "proportional":  # its pairs span the whole head, and some stand still
        scaling["partial_rotary_factor"], share = share, 1
    elif kind == "default" and model_type == "llama":  # transformers' LLaMA ignores the key here
        share = 1

    max_positions = top.count("max_position_embeddings", 2048)
    if kind in ("yarn", "llama3", "longrope"):
        scaling[ORIGINAL] = (top if ORIGINAL in top else inner).count(ORIGINAL, max_positions)
    if kind == "longrope" or (kind == "yarn" and "factor" in scaling):
        scaling["factor"] = inner.number("factor", max_positions / scaling[ORIGINAL])
    if kind == "yarn" and "factor" in scaling:  # such configs often keep the length from before the scaling
        max_positions = max(max_positions, round(min(scaling["factor"] * scaling[ORIGINAL], 2**31)))

    head_dim = _head_dim(top)
    return {
        "head_dim": head_dim,
        "max_positions": max_positions,
        "base": base,
        "rotary_dim": int(head_dim * min(share, 2)),
        "scaling": None if kind == "default" else scaling,
    }


def _scaling(top: Settings, layer_type: str | None) -> dict[str, Any]:
    scaling = top.section("rope_scaling") or top.section("rope_parameters")
    layer_types = [key for key, value in scaling.items() if isinstance(value, Mapping)]
    if not layer_types:
        return scaling
    if layer_type not in layer_types:
        raise ValueError(
            f"config: RoPE differs by layer type. layer_type is {layer_type!r}, "
            f"but needs one of: {', '.join(layer_types)}"
        )
    return dict(scaling[layer_type])


def _head_dim(top: Settings) -> int:
    for key in ("qk_rope_head_dim", "head_dim"):
        if key in top:
            return top.count(key)
    return top.count("hidden_size") // top.count("num_attention_heads")
