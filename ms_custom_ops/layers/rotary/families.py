"""What each model's class in transformers 5 adds to its config: defaults, pairing, and names of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .scaling import ORIGINAL


@dataclass(frozen=True)
class Family:
    # What an absent key means.
    length: int = 2048  # max_position_embeddings
    base: float = 1e4
    head_dim: int | None = None  # None: hidden_size / num_attention_heads
    share: float | None = None  # partial_rotary_factor; None: the class ignores it, unless it is scaled
    sections: tuple[int, ...] | None = None  # mrope_section; None: one position axis
    parameters: Mapping[str, Any] = field(default_factory=dict)  # rope_parameters
    defaults: Mapping[str, Any] = field(default_factory=dict)  # any other

    adjacent: bool = False  # a pair is two neighbouring channels
    tail: bool = False  # the last channels of a head turn
    interleaved_sections: bool = False
    local_only: bool = False  # the full_attention layers have no RoPE
    reads_alpha: bool = False  # dynamic scaling with an alpha is ntk_alpha

    keys: Mapping[str, str] = field(default_factory=dict)  # usual key: the one read in its place, or ""
    aliases: Mapping[str, str] = field(default_factory=dict)  # own key: the usual one, which works too
    types: Mapping[str, str] = field(default_factory=lambda: {"mrope": "default"})  # own scaling type: usual
    layers: Mapping[str, Any] = field(default_factory=dict)  # layer type: the fields that differ for it

    unsupported: tuple[str, ...] = ()  # keys that are refused
    refusal: str = ""  # why the whole model is

    def key(self, usual: str) -> str:
        return self.keys.get(usual, usual)


UNNAMED = Family(share=1)  # for a config with no model_type, or an unknown one

_FULL, _SLIDING, _SHARE = "full_attention", "sliding_attention", "partial_rotary_factor"
_UNSCALED = {"rope_scaling": "", "rope_parameters": ""}
_LATENT = {"head_dim": "qk_rope_head_dim"}  # the layer rotates only that part of a head
_LATENT_EITHER = {**_LATENT, "interleaved": "rope_interleave"}
_NEOX = {"rope_theta": "rotary_emb_base", _SHARE: "rotary_pct"}
_GEMMA3 = {_FULL: {}, _SLIDING: {"base": 1e4, "keys": {**_UNSCALED, "rope_theta": "rope_local_base_freq"}}}
_GEMMA4 = {_FULL: {"head_dim": 512, "keys": {"head_dim": "global_head_dim"}}}
_MODERNBERT = {
    _FULL: {"keys": {"rope_theta": "global_rope_theta"}},
    _SLIDING: {"base": 1e4, "keys": {"rope_theta": "local_rope_theta"}},
}
_PHI3: dict[str, Any] = {"types": {"su": "longrope", "yarn": "longrope"}, "defaults": {ORIGINAL: 4096}}
_GPTJ: dict[str, Any] = {
    "share": 1,
    "adjacent": True,
    "defaults": {"rotary_dim": 64},
    "keys": {**_UNSCALED, "rope_theta": "", _SHARE: "", "rotary_dim": "rotary_dim"},
    "aliases": {
        "n_embd": "hidden_size",
        "n_head": "num_attention_heads",
        "n_positions": "max_position_embeddings",
    },
}


def _plain(base: float, share: float | None = None, **keys: Any) -> dict[str, Any]:
    return {"rope_theta": base, _SHARE: share, **keys}


def _llama3(base: float, factor: float, low: float, high: float, trained: int) -> dict[str, Any]:
    keys = {"factor": factor, "low_freq_factor": low, "high_freq_factor": high, ORIGINAL: trained}
    return {"rope_type": "llama3", "rope_theta": base, **keys}


def _yarn(base: float | None, factor: float, trained: int, **keys: Any) -> dict[str, Any]:
    return {"rope_type": "yarn", "rope_theta": base, "factor": factor, ORIGINAL: trained, **keys}


_TABLE = {
    "afmoe": Family(16384, head_dim=128, local_only=True),
    "apertus apertus1p5_text": Family(65536, 1.2e7, parameters=_llama3(1.2e7, 8.0, 1.0, 4.0, 8192)),
    "arcee chameleon olmoe starcoder2": Family(4096),
    "aria_text deepseek_ocr2_text diffllama doge dots1 esmc granite granite4_vision_text": Family(2048),
    "granitemoe granitemoe_swa granitemoehybrid granitemoeshared hyperclovax idefics llama": Family(2048),
    "olmo olmo2": Family(2048),
    "axk1": Family(32768, head_dim=64, adjacent=True, keys=_LATENT_EITHER),
    "axk2": Family(131072, head_dim=32, adjacent=True, keys=_LATENT),
    "bailing_hybrid": Family(
        262144,
        6e6,
        head_dim=64,
        adjacent=True,
        keys=_LATENT,
        aliases={"model_max_length": "max_position_embeddings"},
    ),
    "bamba": Family(262144, share=0.5, keys={_SHARE: ""}),
    "beam": Family(8192, head_dim=128, parameters={_FULL: None, _SLIDING: _plain(1e4)}),
    "bitnet csm": Family(2048, 5e5),
    "blt_global_transformer": Family(4096, 5e5, adjacent=True),
    "blt_local_decoder blt_local_encoder": Family(24576, 5e5, adjacent=True),
    "blt_patcher": Family(8192, adjacent=True),
    "codegen gptj": Family(2048, **_GPTJ),
    "cohere": Family(8192, 5e5, adjacent=True),
    "cohere2": Family(8192, adjacent=True, local_only=True),
    "cohere2_moe": Family(8192, head_dim=128, adjacent=True, local_only=True, unsupported=("rope_scaling",)),
    "cohere_asr_v2_decoder": Family(4096, head_dim=128, share=1),
    "cohere_compass_text": Family(8192, sections=(24, 20, 20), interleaved_sections=True),
    "cosmos3_edge_text": Family(
        131072, 1e8, head_dim=128, sections=(24, 20, 20), interleaved_sections=True, parameters=_plain(1e8)
    ),
    "csm_depth_decoder_model": Family(33, 5e5),
    "cwm": Family(131072, 1e6, head_dim=128, parameters=_llama3(1e6, 16.0, 1.0, 4.0, 8192)),
    "dbrx": Family(
        2048,
        aliases={
            "d_model": "hidden_size",
            "n_heads": "num_attention_heads",
            "max_seq_len": "max_position_embeddings",
        },
    ),
    "deepseek_v2": Family(2048, head_dim=64, adjacent=True, keys=_LATENT),
    "deepseek_v3": Family(4096, head_dim=64, adjacent=True, keys=_LATENT_EITHER),
    "deepseek_v32": Family(163840, head_dim=64, adjacent=True, keys=_LATENT),
    "deepseek_v4": Family(1048576, head_dim=512, share=1, adjacent=True, tail=True),
    "dia_decoder": Family(3072, head_dim=128),
    "dia_encoder": Family(1024, head_dim=128),
    "diffusion_gemma_text": Family(
        131072,
        head_dim=256,
        share=1,
        parameters={_FULL: _plain(1e6, 0.25, rope_type="proportional"), _SLIDING: _plain(1e4)},
        layers=_GEMMA4,
    ),
    "dory": Family(8192, head_dim=256, parameters={_FULL: _plain(1e7), _SLIDING: _plain(1e4)}),
    "dots3_note_text": Family(refusal="sizes its rotated channels layer by layer"),
    "embedding_gemma2_text": Family(
        262144, head_dim=256, parameters={_FULL: _plain(1e6), _SLIDING: _plain(1e4)}, layers=_GEMMA4
    ),
    "emu3_text_model": Family(9216, 1e6),
    "ergo": Family(524288, 1e6, adjacent=True, local_only=True),
    "ernie4_5": Family(131072, 5e5, head_dim=128, adjacent=True),
    "ernie4_5_moe": Family(131072, 5e5, adjacent=True),
    "ernie4_5_vl_moe_text": Family(refusal="alternates height and width before time"),
    "esm": Family(1026, keys=_UNSCALED),
    "eurobert falcon_h1 gradium_phonon_tts granite_swa jais2 pocket_tts": Family(8192),
    "evolla": Family(8192, 5e5),
    "exaone4 exaone_moe": Family(2048, local_only=True),
    "falcon": Family(2048, unsupported=("alibi",)),
    "flex_olmo": Family(4096, 5e5),
    "flint kolibri1 kolibri1_1": Family(262144, head_dim=128, local_only=True),
    "gemma gemma2 t5_gemma_module vaultgemma": Family(8192, head_dim=256),
    "gemma3_text t5gemma2_decoder t5gemma2_text": Family(131072, 1e6, head_dim=256, layers=_GEMMA3),
    "gemma3n_text": Family(32768, 1e6, head_dim=256, layers=_GEMMA3),
    "gemma4_text": Family(
        131072,
        head_dim=256,
        parameters={_FULL: _plain(1e6, 0.25, rope_type="proportional"), _SLIDING: _plain(1e4)},
        layers=_GEMMA4,
    ),
    "gemma4_unified_text": Family(
        262144,
        head_dim=256,
        parameters={_FULL: _plain(1e6, 0.25, rope_type="proportional"), _SLIDING: _plain(1e4)},
        layers=_GEMMA4,
    ),
    "glm glm4": Family(131072, head_dim=128, share=0.5, adjacent=True),
    "glm4_moe": Family(131072, share=0.5),
    "glm4_moe_lite": Family(202752, head_dim=64, adjacent=True, keys=_LATENT_EITHER),
    "glm4v_moe_text": Family(65536, share=0.5, sections=(8, 12, 12)),
    "glm4v_text": Family(32768, share=1, adjacent=True, sections=(8, 12, 12)),
    "glm_image_text": Family(131072, share=1, sections=(8, 12, 12)),
    "glm_moe_dsa": Family(202752, head_dim=64, adjacent=True, keys=_LATENT),
    "glm_ocr_text": Family(131072, share=1, adjacent=True, sections=(8, 12, 12)),
    "gpt_neox": Family(2048, share=0.25, keys=_NEOX),
    "gpt_neox_japanese": Family(2048, share=1.0, keys=_NEOX),
    "gpt_oss": Family(131072, 1.5e5, head_dim=64, parameters=_yarn(None, 32.0, 4096, truncate=False)),
    "granite_docling_text qwen2 qwen2_moe qwen3_moe unlimited_ocr_text": Family(32768),
    "gte": Family(8192, 1.6e5),
    "helium": Family(4096, 1e5, head_dim=128, adjacent=True),
    "higgs_audio_v2": Family(2048, head_dim=128, parameters=_llama3(5e5, 32.0, 0.125, 0.5, 1024)),
    "hrm_text": Family(2048, head_dim=128),
    "hunyuan_v1_dense hunyuan_v1_moe": Family(2048, reads_alpha=True),
    "hunyuan_vl_text": Family(refusal="gives the two channels of a pair different position axes"),
    "hy_v3": Family(131072, 11158840.0, head_dim=128),
    "hy_v4": Family(262144, head_dim=64, adjacent=True, keys=_LATENT),
    "hy_v4_vl_text": Family(
        262144, head_dim=64, adjacent=True, keys=_LATENT, sections=(12, 10, 10), interleaved_sections=True
    ),
    "jetmoe": Family(4096, head_dim=128, aliases={"kv_channels": "head_dim"}),
    "jina_embeddings_v3": Family(8194, 2e4),
    "kyutai_speech_to_text": Family(750),
    "laguna": Family(
        131072, head_dim=128, share=1, parameters={_FULL: _plain(5e5, 0.5), _SLIDING: _plain(1e4, 1.0)}
    ),
    "lara_mini": Family(131072, head_dim=128, local_only=True),
    "lfm2 lfm2_moe": Family(128000, 1e6),
    "lfm3": Family(
        128000,
        1e6,
        head_dim=128,
        parameters={_FULL: _plain(1e6, 0.5, rope_type="proportional"), _SLIDING: _plain(1e4)},
    ),
    "llama4_text": Family(131072, 5e5, head_dim=128, adjacent=True, local_only=True),
    "longcat_flash": Family(131072, 1e7, head_dim=64, adjacent=True, keys=_LATENT),
    "mellum": Family(
        131072,
        head_dim=128,
        share=1,
        keys={_SHARE: ""},
        parameters={_FULL: _plain(5e5), _SLIDING: _plain(1e4)},
    ),
    "mimo_v2_flash": Family(
        131072,
        head_dim=192,
        share=0.334,
        parameters={_FULL: _plain(5e6, 0.334), _SLIDING: _plain(1e4, 0.334)},
    ),
    "minicpm3": Family(32768, head_dim=32, keys=_LATENT),
    "minicpm5_moe": Family(524288, 5e6, head_dim=128),
    "minimax mixtral": Family(131072, 1e6),
    "minimax_m2": Family(196608, 5e6, head_dim=128, share=1, keys={"rotary_dim": "rotary_dim"}),
    "minimax_m3_vl_text": Family(524288, 5e6, head_dim=128, share=1),
    "ministral mistral voxtral_realtime_text": Family(131072),
    "ministral3": Family(
        262144,
        head_dim=128,
        parameters=_yarn(1e6, 16.0, 16384, mscale_all_dim=1.0, mscale=1.0, llama_4_scaling_beta=0.1),
    ),
    "mistral4": Family(
        1048576,
        head_dim=64,
        adjacent=True,
        keys=_LATENT_EITHER,
        parameters=_yarn(1e4, 128.0, 8192, mscale_all_dim=1.0, mscale=1.0, llama_4_scaling_beta=0.1),
    ),
    "mistral_large4_text": Family(refusal="learns its frequencies"),
    "mllama_text_model": Family(131072, 5e5),
    "modernbert modernbert-decoder": Family(8192, 1.6e5, layers=_MODERNBERT),
    "molmo2_text": Family(36864, head_dim=128),
    "molmo3_text": Family(16384, 5e6, head_dim=128),
    "moonshine": Family(
        512, share=0.9, adjacent=True, aliases={"decoder_num_attention_heads": "num_attention_heads"}
    ),
    "moonshine_streaming": Family(4096, share=1, adjacent=True, parameters=_plain(1e4, 0.8)),
    "moshi": Family(3000),
    "muse_glimmer_assistant": Family(131072, 5e5, head_dim=128),
    "muse_glimmer_text": Family(131072, head_dim=128),
    "muse_spark_text": Family(1048576, head_dim=64, parameters=_plain(5e5)),
    "nanochat": Family(refusal="rotates in the opposite direction"),
    "nemotron": Family(4096, share=0.5),
    "neomme": Family(refusal="has two position axes"),
    "nomic_bert": Family(2048, 1e3),
    "olmo3": Family(2048, 5e5, layers={_FULL: {}, _SLIDING: {"keys": {**_UNSCALED, "rope_theta": ""}}}),
    "olmo_hybrid": Family(65536),
    "openai_privacy_filter": Family(
        131072, 1.5e5, head_dim=64, adjacent=True, parameters=_yarn(None, 32.0, 4096, truncate=False)
    ),
    "paddleocr_vl_text": Family(131072, 5e5, head_dim=128, sections=(16, 24, 24)),
    "persimmon": Family(16384, share=0.5),
    "phi recurrent_gemma": Family(2048, share=0.5),
    "phi3": Family(4096, share=1.0, **_PHI3),
    "phi4_multimodal": Family(131072, share=1.0, **_PHI3),
    "phimoe": Family(131072, 1e6, unsupported=("long_mscale",)),
    "qwen2_5_omni_talker": Family(32768, 1e6, head_dim=128, sections=(16, 24, 24)),
    "qwen2_5_omni_text qwen2_5_vl_text qwen2_vl_text": Family(32768, 1e6, sections=(16, 24, 24)),
    "qwen3 qwen3_omni_moe_talker_code_predictor": Family(32768, head_dim=128),
    "qwen3_5_moe_text qwen3_5_text": Family(
        32768, head_dim=256, share=0.25, sections=(11, 11, 10), interleaved_sections=True
    ),
    "qwen3_next": Family(32768, head_dim=256, share=0.25),
    "qwen3_omni_moe_talker_text": Family(32768, sections=(24, 20, 20), interleaved_sections=True),
    "qwen3_omni_moe_text": Family(32768, 1e6, sections=(24, 20, 20), interleaved_sections=True),
    "qwen3_vl_moe_text": Family(128000, 5e5, sections=(24, 20, 20), interleaved_sections=True),
    "qwen3_vl_text": Family(128000, 5e5, head_dim=128, sections=(24, 20, 20), interleaved_sections=True),
    "qwen4_exp_text qwen4_moe_text qwen4_text": Family(
        32768, head_dim=256, share=1, sections=(11, 11, 10), interleaved_sections=True
    ),
    "seed_oss": Family(524288, head_dim=128),
    "smollm3": Family(32768, 2e6),
    "solar_open": Family(131072, 1e6, head_dim=128, share=1),
    "stablelm": Family(4096, share=0.25),
    "step3p5": Family(
        128000,
        head_dim=128,
        share=1,
        keys={_SHARE: ""},
        layers={_FULL: {}, _SLIDING: {"keys": {**_UNSCALED, _SHARE: ""}}},
        unsupported=("partial_rotary_factors",),
    ),
    "timesfm2_5": Family(16384, head_dim=80),
    "ultrabert": Family(32768, parameters={_FULL: _plain(2.56e6), _SLIDING: _plain(1e4)}),
    "youtu": Family(131072, head_dim=64, adjacent=True, keys=_LATENT_EITHER),
    "zamba2": Family(4096, keys={"head_dim": "attention_head_dim"}, unsupported=("head_dim",)),
    "zaya": Family(
        131072,
        head_dim=128,
        share=1,
        parameters={"hybrid": _plain(5e6, 0.5), "hybrid_sliding": _plain(1e4, 0.5)},
    ),
}
FAMILIES = {model_type: family for names, family in _TABLE.items() for model_type in names.split()}
