"""Fused RoPE, SwiGLU and RMSNorm, with gradients, for training LLaMA models on MindSpore."""

from typing import Any

from . import _requirements  # noqa: F401  (first: it explains an environment where the rest cannot work)
from .backends import ascend as _ascend
from .backends.choice import set_backend
from .layers.rms_norm import RMSNorm
from .layers.rope import RotaryEmbedding
from .layers.swiglu import SwiGLU
from .ops import amp as _amp
from .ops.linear_swiglu import linear_swiglu
from .ops.rms_norm import add_rms_norm, rms_norm
from .ops.rope import rope, rope_qk
from .ops.swiglu import swiglu, swiglu_packed
from .ops.swiglu_quant import swiglu_quant
from .patching import patch, unpatch

__version__ = "0.1.0"
__all__ = [
    "RMSNorm",
    "RotaryEmbedding",
    "SwiGLU",
    "add_rms_norm",
    "linear_swiglu",
    "patch",
    "rms_norm",
    "rope",
    "rope_qk",
    "set_backend",
    "swiglu",
    "swiglu_packed",
    "swiglu_quant",
    "unpatch",
]

_ascend.announce_package()
_amp.keep_from_rewriting(
    add_rms_norm, linear_swiglu, rms_norm, rope, rope_qk, swiglu, swiglu_packed, swiglu_quant
)

_NAMESAKE_OPERATORS = {
    "apply_rotary_pos_emb", "mla", "mla_preprocess", "quant_batch_matmul", "reshape_and_cache", "ring_mla",
    "trans_data",
}  # fmt: skip


def _missing(name: str) -> Any:
    message = f"module 'ms_custom_ops' has no attribute '{name}'"
    if name in _NAMESAKE_OPERATORS:
        message += (
            ". That operator belongs to mindspore-ai/ms_custom_ops, another project with the same import name. "
            "This is ms-custom-ops-llama, and the two cannot share an environment: "
            "`pip uninstall ms-custom-ops-llama`, then install the other."
        )
    raise AttributeError(message)


globals()["__getattr__"] = _missing  # assigned so, type checkers still report misspelt names
