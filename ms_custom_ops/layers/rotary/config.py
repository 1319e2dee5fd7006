"""From a Hugging Face config, in its old or its new spelling, to RotaryEmbedding's arguments."""

import contextlib
import dataclasses
import re
import warnings
from collections.abc import Collection, Mapping
from typing import Any

from ..settings import Settings
from .families import FAMILIES, UNNAMED, Family
from .scaling import ORIGINAL, scaling_type

SHARE = "partial_rotary_factor"
_USUAL_LAYER_TYPES = ("full_attention", "sliding_attention", "chunked_attention")
_DEEPSEEK_V4_ROPES: dict[str | None, str] = {
    "sliding_attention": "main",
    "compressed_sparse_attention": "compress",
    "heavily_compressed_attention": "compress",
}
_SPEAKS_OF_ROPE = re.compile(r"(^|[_.])m?rope|rotary")


def rotary_arguments(
    config: Mapping[str, Any], layer_type: str | None = None, stated: Collection[str] = ()
) -> dict[str, Any]:
    """The arguments that give this model's own rotation. `stated` names those that the caller will replace."""
    config = _text_config(config)
    family = _family(Settings(config, "config").name("model_type", ""), "interleaved" in stated)
    config = {**{usual: config[own] for own, usual in family.aliases.items() if own in config}, **config}
    if family is FAMILIES["deepseek_v4"]:
        config, layer_type = _deepseek_v4(config, family), _DEEPSEEK_V4_ROPES.get(layer_type, layer_type)
    choices = _layer_types(config, family, layer_type)
    first, *others = (_arguments(config, family, choice) for choice in choices)
    if any(other != first for other in others):
        raise ValueError(
            f"config: RoPE differs by layer type. layer_type is None, but needs one of: {_listed(choices)}"
        )
    bases = config.get("layer_rope_theta") or ()
    if "base" not in stated and any(base and base != first["base"] for base in bases):
        raise ValueError(
            "config: layer_rope_theta gives the layers bases of their own. Choose one with base="
        )
    _warn_of_unused(config, family, first)
    return first


def _text_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """The language model's part of a config that has several."""
    outer = Settings(config, "config")
    inner = outer.section("thinker_config") or outer.section("text_config")
    if not inner:
        return dict(config)
    passed_over = {
        f"{key} outside text_config": value
        for key, value in config.items()
        if _SPEAKS_OF_ROPE.search(key) and value != inner.get(key)
    }
    model_type = inner.get("model_type") or config.get("model_type")
    return _text_config({**passed_over, **inner, "model_type": model_type})


def _family(model_type: str, pairing_is_stated: bool) -> Family:
    family = FAMILIES.get(model_type) or FAMILIES.get(f"{model_type}_text")
    if family is None and model_type and not pairing_is_stated:
        warnings.warn(
            f"config: model_type {model_type!r} is not known, so it gets LLaMA's RoPE, which pairs the two "
            "halves of a head. State interleaved=False to confirm that, or True for adjacent pairs.",
            stacklevel=4,
        )
    if family is not None and family.refusal:
        raise ValueError(f"config: {model_type} {family.refusal}, which RotaryEmbedding does not support")
    return family or UNNAMED


def _deepseek_v4(config: Mapping[str, Any], family: Family) -> dict[str, Any]:
    """In the new spelling. In the old one, the scaling is only that of the layers that compress."""
    top = Settings(config, "config")
    given = top.section("rope_scaling") or top.section("rope_parameters")
    bases = top.number("rope_theta", family.base), top.number("compress_rope_theta", 1.6e5)
    head_dim = top.count("head_dim", family.head_dim)
    share = top.number(SHARE, top.number("qk_rope_head_dim", head_dim / 8) / head_dim)
    ropes = {name: given.pop(name, None) for name in ("main", "compress")}
    if not all(isinstance(rope, Mapping) for rope in ropes.values()):
        if _kind(Settings(given, "config"), family) == "yarn":
            given = {"attention_factor": 1.0, **given}
        ropes = {
            "main": {"rope_theta": bases[0], SHARE: share},
            "compress": {**given, "rope_theta": bases[1], SHARE: share},
        }
    rest = {key: value for key, value in config.items() if key not in top.read or key == "head_dim"}
    return {**rest, "rope_parameters": ropes}


def _by_layer_type(config: Mapping[str, Any], family: Family) -> dict[str, Any]:
    """The new spelling of several RoPEs, in which null marks a layer type without one. Else empty."""
    top = Settings(config, "config")
    given = [top.section(key) for key in ("rope_scaling", "rope_parameters")]
    for section in given if any(given) else [dict(family.parameters)]:
        if any(isinstance(value, Mapping) for value in section.values()):
            return {key: value for key, value in section.items() if isinstance(value, Mapping | None)}
    by_default = any(isinstance(value, Mapping) for value in family.parameters.values())
    if by_default or (family.layers and top.section("rope_parameters")):
        raise ValueError(
            f"config: this model needs rope_parameters for each of: {_listed(family.parameters or family.layers)}"
        )
    return {}


def _layer_types(config: Mapping[str, Any], family: Family, asked: str | None) -> list[Any]:
    """The layer types that the call speaks of; [None] if one RoPE serves them all."""
    distinct = _by_layer_type(config, family) or family.layers
    known = list(distinct or dict.fromkeys(config.get("layer_types") or _USUAL_LAYER_TYPES))
    unrotated = [name for name, rope in distinct.items() if rope is None]
    if family.local_only and config.get("sliding_window", True):
        unrotated.append("full_attention")
    if asked is None:
        return [name for name in distinct if name not in unrotated] or [None]
    if asked not in known:
        raise ValueError(f"config: layer_type is {asked!r}, but needs one of: {_listed(known)}")
    if asked in unrotated:
        raise ValueError(f"config: this model's {asked} layers have no RoPE")
    return [asked]


def _arguments(config: Mapping[str, Any], family: Family, layer_type: Any) -> dict[str, Any]:
    by_type = _by_layer_type(config, family)
    if layer_type in family.layers:
        family = dataclasses.replace(family, **family.layers[layer_type])
    top = Settings({**family.defaults, **config, **_own_sizes(config, layer_type)}, "config")
    scaling = top.section(family.key("rope_scaling"))
    if by_type:
        scaling = {**by_type[layer_type], **({} if layer_type in scaling else scaling)}
    scaling = scaling or top.section(family.key("rope_parameters")) or dict(family.parameters)
    for key in family.unsupported:
        if config.get(key) or scaling.get(key):
            raise ValueError(f"config: RotaryEmbedding does not support this model's {key}")

    inner = Settings(scaling, "config")
    kind = _kind(inner, family)
    base = inner.number("rope_theta", top.number(family.key("rope_theta"), family.base))
    head_dim = _head_dim(top, family)
    share = inner.number(SHARE, _share(top, family, head_dim))
    sections = _sections(inner, family)
    scaling = {key: scaling[key] for key in scaling if key not in {*inner.read, "type"}} | {"rope_type": kind}
    if kind == "proportional":  # its pairs span the whole head, and some stand still
        scaling[SHARE], share = share, 1
    elif family.key("head_dim") == "qk_rope_head_dim":
        share = 1
    elif kind == "default" and family.share is None:
        if SHARE in inner and share != 1:
            scaling[SHARE] = share  # to be reported as unused
        share = 1

    max_positions = top.count("max_position_embeddings", family.length)
    if kind in ("yarn", "llama3", "longrope"):
        scaling[ORIGINAL] = (top if ORIGINAL in top else inner).count(ORIGINAL, max_positions)
    if kind == "longrope" or (kind == "yarn" and "factor" in scaling):
        scaling["factor"] = inner.number("factor", max_positions / scaling[ORIGINAL])
    if kind == "yarn" and "factor" in scaling:  # such configs often keep the length from before the scaling
        max_positions = max(max_positions, round(min(scaling["factor"] * scaling[ORIGINAL], 2**31)))

    pairing = family.keys.get("interleaved", "")
    return {
        "head_dim": head_dim,
        "max_positions": max_positions,
        "base": base,
        "rotary_dim": int(head_dim * min(share, 2)),
        "scaling": None if scaling == {"rope_type": "default"} else scaling,
        "interleaved": top.flag(pairing, family.adjacent and pairing not in config),  # null means false here
        "tail": family.tail,
        **sections,
    }


def _own_sizes(config: Mapping[str, Any], layer_type: Any) -> dict[str, Any]:
    """What per_layer_config says of the first layer of this type."""
    types = list(config.get("layer_types") or ())
    layers = Settings(config, "config").section("per_layer_config")
    first = types.index(layer_type) if layer_type in types else None
    return next((dict(keys) for index, keys in layers.items() if int(index) == first), {})


def _kind(inner: Settings, family: Family) -> str:
    names = {key: inner.name(key, "") for key in ("type", "rope_type") if key in inner}
    renamed = {key: family.types.get(name, name) for key, name in names.items()}
    kind = scaling_type({**renamed, **({"factor": True} if "factor" in inner else {})})
    return "ntk_alpha" if kind == "dynamic" and family.reads_alpha and "alpha" in inner else kind


def _head_dim(top: Settings, family: Family) -> int:
    own = family.key("head_dim")
    if family is UNNAMED and "qk_rope_head_dim" in top:
        return top.count("qk_rope_head_dim")
    if own in top or own != "head_dim" or (family.head_dim and not top.is_null(own)):
        return top.count(own, family.head_dim)
    return top.count("hidden_size") // top.count("num_attention_heads")


def _share(top: Settings, family: Family, head_dim: int) -> float:
    counted = family.keys.get("rotary_dim", "")
    default = top.count(counted) / head_dim if counted in top else family.share or 1
    return top.number(family.key(SHARE), default)


def _sections(inner: Settings, family: Family) -> dict[str, Any]:
    if not (family.sections or (family is UNNAMED and "mrope_section" in inner)):
        return {}
    interleaved = family.interleaved_sections
    if family is UNNAMED:
        interleaved = inner.flag("mrope_interleaved", False)
    for key in ("mrope_interleaved", "interleaved"):
        if inner.flag(key, interleaved) != interleaved:
            inner.read.remove(key)  # the model's class decides, so it is reported as unused
    return {
        "sections": inner.counts("mrope_section", 3, family.sections),
        "interleaved_sections": interleaved,
    }


def _warn_of_unused(config: Mapping[str, Any], family: Family, arguments: Mapping[str, Any]) -> None:
    """Of top-level keys. `frequencies` does the same for those inside the scaling."""
    used = {family.key("rope_scaling"), family.key("rope_parameters"), *family.keys.values()}
    for layer in family.layers.values():
        used.add(dataclasses.replace(family, **layer).key("rope_theta"))
    attention = Settings(config, "config").section("attn_config")
    keys = {**config, **{f"attn_config.{key}": value for key, value in attention.items()}}
    candidates = [key for key in keys if _SPEAKS_OF_ROPE.search(key) and keys[key] is not None]
    if unused := [key for key in candidates if key not in used and not _holds(key, keys[key], arguments)]:
        warnings.warn(f"config: RotaryEmbedding does not use {_listed(unused)}", stacklevel=4)


def _holds(key: str, value: Any, arguments: Mapping[str, Any]) -> bool:
    """Whether the key says only what is true of the rotation anyway."""
    given, rotary_dim = Settings({key: value}, "config"), arguments["rotary_dim"]
    with contextlib.suppress(ValueError):
        if "interleave" in key:
            return given.flag(key, False) == arguments["interleaved"]
        if key.endswith(("rope_theta", "rotary_emb_base")):
            return given.number(key) == arguments["base"]
        if key in (SHARE, "rotary_pct"):
            in_scaling = (arguments["scaling"] or {}).get(SHARE)
            return (
                given.number(key) == in_scaling
                or int(given.number(key) * arguments["head_dim"]) == rotary_dim
            )
        if key in ("rotary_dim", "qk_rope_head_dim"):
            return given.count(key) == rotary_dim
    return False


def _listed(names: Collection[Any]) -> str:
    return ", ".join(map(str, names))
