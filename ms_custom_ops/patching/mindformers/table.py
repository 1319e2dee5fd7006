"""The classes of mindformers that `patch` knows, and what it does with each."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import mindspore as ms
from mindspore import nn

from ...ops.moe import MOST_EXPERTS
from ..rules import Obstacle, Request, Rule, Table, is_untouched, nothing, require, stock_class
from . import eager_gates, flash, gates, latent, loss, norms, rotation, router
from .layouts import GRAPH
from .stock import NORMS, PYNATIVE, has_stock_parts, joined_members, joined_method, marks

# In 2.0.0, PyNative cells hand each other DTensors, which our operators would take for whole tensors.
RELEASES = {GRAPH: ("2.0.0", "2.1.0"), PYNATIVE: ("2.1.0",)}
_SELECTED = "a part of it is selected for recomputation or offloading"
_ALTERED = "is not known, has a hook, or is selected for recomputation or offloading"

Check = Callable[[nn.Cell, Request], str]


def _check_norm(cell: nn.Cell, _: Request) -> str:
    require(not marks(cell), _SELECTED)
    return "rms_norm"


def _check_layer(cell: nn.Cell, _: Request) -> str:
    require(not cell.apply_residual_connection_post_norm, "its residual is taken after the norm")
    kinds = [type(getattr(cell, name)).__name__ for name in ("self_attention", *norms.LAYER_PARTS)]
    require(
        kinds[0] != "IdentityOp" and kinds[1:] == ["FusedRMSNorm", "IdentityOp", "IdentityOp"],
        "it is not self-attention, then RMSNorm, then an MLP",
    )
    require(
        has_stock_parts(cell, norms.LAYER_PARTS) and not marks(cell, "add"), f"its sum or norm {_ALTERED}"
    )
    return "add_rms_norm"


def _check_rotation(cell: nn.Cell, request: Request) -> str:
    config = cell.config
    turns = config.position_embedding_type in ("rope", "yarn") and not getattr(cell, "is_nope_layer", False)
    require(turns, "it has no RoPE")
    require(getattr(cell, "cp", 1) == 1, "context parallelism splits its sequence")
    require(has_stock_parts(cell, rotation.ROTARY), f"its RoPE {_ALTERED}")
    q_norm, k_norm = cell.q_layernorm, cell.k_layernorm
    joins = "rms_norm" in request.switches and has_stock_parts(cell, rotation.NORMS)
    alike = joins and {stock_class(q_norm), stock_class(k_norm)} <= set(NORMS) and q_norm.eps == k_norm.eps
    return "rms_norm_rope_qk" if alike else "rope"


def _check_pairs(cell: nn.Cell, parts: tuple[str, ...]) -> None:
    config = cell.config
    require(config.rotary_percent == 1, "rotary_percent turns only a part of its RoPE channels")
    require(config.multi_latent_attention, "multi_latent_attention is off")
    require(has_stock_parts(cell, parts), f"its RoPE {_ALTERED}")


def _check_latent(cell: nn.Cell, _: Request) -> str:
    require(cell.config.position_embedding_type in ("rope", "yarn"), "it has no RoPE")
    _check_pairs(cell, latent.LATENT_PARTS)
    return "latent_qkv"


def _check_v4(cell: nn.Cell, request: Request) -> str:
    _check_pairs(cell, latent.V4_PARTS)
    joins = "rms_norm" in request.switches and has_stock_parts(cell, latent.V4_NORMS)
    norm = cell.kv_layernorm
    alike = joins and stock_class(norm) in NORMS and norm.eps == cell.config.layernorm_epsilon
    return "rms_norm_rope_qk" if alike else "rope"


def _check_compressor(cell: nn.Cell, _: Request) -> str:
    _check_pairs(cell, latent.COMPRESSOR_PARTS)
    return "rope"


def _check_router(cell: nn.Cell, _: Request) -> str:
    require(not cell.is_hash_layer, "it takes its experts from a table")
    require(
        not cell.config.moe_router_force_expert_balance, "moe_router_force_expert_balance chooses its experts"
    )
    require(cell.num_experts <= MOST_EXPERTS, f"it has more than {MOST_EXPERTS} experts")
    return "moe_route"


def _check_layout(cell: nn.Cell, _: Request) -> str:
    require(cell.input_layout == "BNSD", f"its layout is {cell.input_layout}, not BNSD")
    return "attention"


def _check_flash(cell: nn.Cell, request: Request) -> str:
    _check_layout(cell, request)
    plain = cell.cp == 1 and not (cell.use_ring_attention or cell.config.multi_latent_attention)
    require(plain, "it is part of context parallelism or of latent attention")
    require(not marks(cell), _SELECTED)
    return "attention"


def _check_gate(cell: nn.Cell, _: Request) -> str:
    kind, activation = cell.activation_type, cell.activation_func
    require(cell.gated_linear_unit, "it has no gate")
    require(kind in ("silu", "swiglu", "fusedswiglu"), f"its activation, {kind}, is not SiLU")
    stock = stock_class(activation).startswith((f"{GRAPH}.activation.", f"{PYNATIVE}.layers.activation."))
    require(stock and is_untouched(activation, cell), "its activation has been replaced, or has a hook")
    # Recomputation only spares the activation's result, which our gate never has.
    require(marks(activation) | marks(cell, "split", "mul", "transpose") <= {"recompute"}, _SELECTED)
    return "swiglu"


def _check_halves(cell: nn.Cell, request: Request) -> str:
    whole = cell.config.tensor_model_parallel_size == 1
    require(whole or cell.activation_type == "silu", "its activation splits [gate | up] on each device")
    return _check_gate(cell, request)


def _check_loss(_: nn.Cell, request: Request) -> str:
    require(request.keep_logits, "keep_logits=False is for mindone's models")
    return "cross_entropy"


def _check_model(cell: nn.Cell, request: Request) -> str:
    require(cell.post_process, "it has no loss")
    return _check_loss(cell, request)


def _check_predicting(cell: nn.Cell, request: Request) -> str:
    require(cell.mtp_process, "it predicts one token")
    return _check_loss(cell, request)


def _check_experts(*_: Any) -> str:
    raise Obstacle("in a graph, experts and their router keep the vendor's kernels")


def _rule(package: str, switch: str, check: Check, *changes: Any, **options: Any) -> Rule:
    def checked(cell: nn.Cell, request: Request) -> str:
        release, known = sys.modules["mindformers"].__version__, RELEASES[package]
        require(
            release in known,
            f"it is of mindformers {release}, and only that of {' or '.join(known)} is known",
        )
        searched = ms.get_auto_parallel_context("parallel_mode") == "auto_parallel"
        require(not searched, "under auto_parallel it has no layouts")
        return check(cell, request)

    return Rule({switch: checked}, *changes, **options)


def _graph_mlp(check: Check, interleaved: bool) -> Rule:
    changes = (partial(each, interleaved) for each in (gates.graph_members, gates.graph_attributes))
    return _rule(GRAPH, "swiglu", check, *changes)


def _eager_gate(kind: Any, method: str = "construct") -> Rule:
    changes = partial(joined_method, method), partial(eager_gates.attributes, kind)
    return _rule(PYNATIVE, "swiglu", _check_gate, *changes)


def _eager_tail(method: str) -> Rule:
    changes = partial(joined_method, method), partial(latent.tail_attributes, method)
    return _rule(PYNATIVE, "rope", _check_compressor, *changes)


_graph, _eager = partial(_rule, GRAPH), partial(_rule, PYNATIVE)
_CELLS = f"{PYNATIVE}.transformers"
_V4 = f"{_CELLS}.experimental_attention_variant"
_LAYER = ("rms_norm", _check_layer, joined_members, norms.layer_attributes)
_ROPE = ("rope", _check_rotation, joined_members)
_GRAPH_ATTENTION = _graph(*_ROPE, partial(rotation.attributes, rotation.GraphAttention))

MINDFORMERS = Table(
    covers="mindformers' training models",
    rules={
        NORMS[0]: _graph("rms_norm", _check_norm, norms.norm_members, norms.norm_attributes),
        f"{GRAPH}.transformer.transformer_layer.TransformerLayer": _graph(*_LAYER),
        f"{GRAPH}.transformer.attention.SelfAttention": _GRAPH_ATTENTION,
        f"{GRAPH}.transformer.attention.SelfAttentionContiguous": _GRAPH_ATTENTION,
        f"{GRAPH}.transformer.flash_attention.FlashAttention": _graph(
            "attention", _check_flash, nothing, flash.attributes
        ),
        f"{GRAPH}.transformer.mlp.MLP": _graph_mlp(_check_halves, interleaved=False),
        f"{GRAPH}.transformer.mlp.MLPInterleaved": _graph_mlp(_check_gate, interleaved=True),
        f"{GRAPH}.transformer.moe.ffn.FFNGroupedGEMM": _graph("swiglu", _check_experts),
        f"{GRAPH}.transformer.moe.router.TopKRouter": _graph("router", _check_experts),
        f"{GRAPH}.loss_func.CrossEntropyLoss": _graph(
            "loss", _check_loss, loss.graph_members, loss.graph_attributes
        ),
        f"{GRAPH}.base_models.gpt.gpt_model.GPTModel": _graph(
            "loss", _check_model, joined_members, loss.model_attributes, reported=False
        ),
        NORMS[1]: _eager("rms_norm", _check_norm, norms.eager_norm_members),
        f"{_CELLS}.transformer_layer.TransformerLayer": _eager(*_LAYER),
        f"{_CELLS}.attention.SelfAttention": _eager(
            *_ROPE, partial(rotation.attributes, rotation.EagerAttention)
        ),
        f"{_CELLS}.transformer_layer.HyperConnectionTransformerLayer": Rule({}),  # it has no residual sum
        f"{_CELLS}.multi_latent_attention.MLASelfAttention": _eager(
            "rope",
            _check_latent,
            partial(joined_method, "get_query_key_value_tensors"),
            latent.latent_attributes,
        ),
        f"{_V4}.deepseek_v4_hybrid_attention.DSv4HybridSelfAttention": _eager(
            "rope", _check_v4, joined_members, latent.v4_attributes
        ),
        f"{_V4}.compressor.Compressor": _eager_tail("_apply_rope"),
        f"{_V4}.indexer.CSAIndexer": _eager_tail("forward_before_topk"),
        f"{PYNATIVE}.layers.flash_attention.FlashAttention": _eager(
            "attention", _check_layout, flash.eager_members, flash.eager_attributes
        ),
        f"{_CELLS}.mlp.MLP": _eager_gate(eager_gates.Mlp),
        f"{_CELLS}.moe.shared_experts.SharedExpertMLP": _eager_gate(eager_gates.SharedExperts),
        f"{_CELLS}.moe.experts.GroupedMLP": _eager_gate(eager_gates.Experts, "experts_forward"),
        f"{_CELLS}.moe.router.TopKRouter": _eager("router", _check_router, router.members),
        f"{PYNATIVE}.loss.loss.CrossEntropyLoss": _eager("loss", _check_loss, loss.eager_members),
        f"{PYNATIVE}.base_models.gpt.gpt_model.GPTModel": _eager(
            "loss", _check_predicting, loss.predicting_members, reported=False
        ),
    },
    lookalikes={
        "RMSNorm": ("rms_norm",),
        "TransformerLayer": ("rms_norm",),
        "SelfAttention": ("rope",),
        "MLP": ("swiglu",),
        "MLPInterleaved": ("swiglu",),
        "TopKRouter": ("router",),
        "CrossEntropyLoss": ("loss",),
    },
    own_switches={
        f"{GRAPH}.transformer.multi_latent_attention.MLASelfAttention": "apply_rope_fusion",
        f"{GRAPH}.transformer.multi_latent_attention.MLASelfAttentionConcatenated": "apply_rope_fusion",
        f"{GRAPH}.transformer.moe.moe_layer.MoELayer": "moe_permute_fusion",
        f"{_CELLS}.moe.moe_layer.MoELayer": "moe_permute_fusion",
        f"{_CELLS}.transformer_layer.HyperConnectionTransformerLayer": "use_fused_mhc",
        f"{_V4}.csa.CompressedSparseAttention": "apply_dsa_kernel_fusion",
    },
)
