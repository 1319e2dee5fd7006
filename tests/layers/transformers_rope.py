"""Every text model with a rotary class in the installed transformers, and its own rotation of q and k."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import torch
import transformers

NOT_TEXT = re.compile(
    "Vision(Encoder)?Config|ViT|Dinov3|Sapiens|LoFTR|PeVideo|SaProt|^BltConfig"
    "|Audio(Config|Enc|Tok|Video)|DiT|[Cc]odec|Mimi|Code2Wav|Timestamp|(Asr|AsrV2|Lasr|Realtime)Encoder"
)
NOT_TEXT_ROTARY = re.compile("Vision|Audio(?!V2)|DiT|Encoder|SaProt")


def models():
    """Pairs of a config class and its modeling module."""
    for path in sorted(Path(transformers.__file__).parent.glob("models/*/modeling_*.py")):
        if not re.search(r"^class \w*RotaryEmbedding\(", path.read_text(), re.MULTILINE):
            continue
        name = f"transformers.models.{path.parent.name}.{path.stem}"
        configs = importlib.import_module(name.replace(".modeling_", ".configuration_"))
        for config in vars(configs).values():
            if inspect.isclass(config) and config.__module__ == configs.__name__ and _is_text(config):
                yield config, importlib.import_module(name)


def _is_text(config):
    return (
        issubclass(config, transformers.PreTrainedConfig)
        and {"rope_parameters", "rope_theta", "rotary_dim"} & {key.name for key in dataclasses.fields(config)}
        and config.default_rope_type != "axial"
        and "text_config" not in config.sub_configs
        and not NOT_TEXT.search(config.__name__)
    )


def rotary_of(config, module):
    names = [name for name in vars(module) if name.endswith("RotaryEmbedding")]
    names = [name for name in names if not NOT_TEXT_ROTARY.search(name)] or names
    # Qwen3-Omni's code predictor is the one text model that takes its module's second rotary class.
    return getattr(module, names["CodePredictor" in type(config).__name__])(config)


def layer_types(rotary):
    return list(rotary.rope_type) if isinstance(getattr(rotary, "rope_type", None), dict) else [None]


def head_dim(config, layer_type):
    """The width of what the model's attention hands to its rotation."""
    if getattr(config, "is_heterogeneous", False) and layer_type in (config.layer_types or ()):
        config = config.per_layer_config[config.layer_types.index(layer_type)]
    latent = hasattr(config, "qk_nope_head_dim")
    width = config.qk_rope_head_dim if latent else getattr(config, "head_dim", None)
    return width or config.hidden_size // config.num_attention_heads


def rotate(config, module, rotary, layer_type, q, k, positions):
    """q and k are [B, H, S, D]. Models that rotate a part of each head leave the rest as it is."""
    q, k, positions = map(torch.from_numpy, (q, k, positions))
    if hasattr(rotary, "embed_positions"):  # GPT-J
        sin, cos = rotary(q, positions)
        tables, width = (sin, cos), config.rotary_dim
    else:
        tables = rotary(q, positions, *([layer_type] if layer_type else []))
        frequencies = getattr(rotary, f"{layer_type}_inv_freq" if layer_type else "inv_freq")
        width = 2 * len(frequencies)
    if hasattr(config, "qk_nope_head_dim") and width != q.shape[-1]:
        raise ValueError("latent attention rotates the whole of its RoPE part")
    if config.model_type == "deepseek_v4":  # which picks the channels itself
        width = q.shape[-1]
    turned = _apply(config, module, q[..., :width], k[..., :width], tables)
    return [torch.cat((y, x[..., width:]), -1).detach().numpy() for x, y in zip((q, k), turned, strict=True)]


def _apply(config, module, q, k, tables):
    switchable = "rope_interleave" in {key.name for key in dataclasses.fields(config)}
    if hasattr(module, "apply_rotary_pos_emb_interleave") and (not switchable or config.rope_interleave):
        return module.apply_rotary_pos_emb_interleave(q, k, *tables)
    if config.model_type == "llama4_text":
        return [
            y.transpose(1, 2) for y in module.apply_rotary_emb(q.transpose(1, 2), k.transpose(1, 2), tables)
        ]
    if hasattr(module, "apply_rotary_emb"):
        return module.apply_rotary_emb(q, k, tables)
    apply = module.apply_rotary_pos_emb
    first = next(iter(inspect.signature(apply).parameters))
    if first == "tensor":  # GPT-J
        return [apply(x.transpose(1, 2), *tables).transpose(1, 2) for x in (q, k)]
    return [apply(x, *tables) for x in (q, k)] if first == "x" else apply(q, k, *tables)
