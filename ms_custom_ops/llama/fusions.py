"""When one operator may stand in for several cells. Each fusion lists every cell that it passes by."""

from typing import Any

import mindspore as ms
from mindspore import nn

from .._mindspore import AtCompileTime, records_gradients
from ..backends import choice
from ..layers.base import OwnPrecision, is_as_built
from ..layers.dense import DENSE
from ..layers.rms_norm import RMSNorm
from ..layers.rope import RotaryEmbedding
from ..layers.swiglu import SwiGLU
from ..runtime.staging import at_compile_time


def can_pass_by(owner: nn.Cell, **kinds: Any) -> bool:
    """Whether each child of that name is of that class, and would run only that class's own `construct`."""
    for name, kind in kinds.items():
        cell = getattr(owner, name)
        if not isinstance(cell, kind) or getattr(cell, "activation", None) is not None:
            return False
        beside = None if isinstance(cell, OwnPrecision) else owner
        if not is_as_built(cell, *(DENSE if kind is DENSE else ()), beside=beside):
            return False
    return True


@at_compile_time
def fuses_norms(attention: Any) -> bool:
    """Whether `rms_norm_rope_qk` stands in for the norms of q and k."""
    if not can_pass_by(attention, q_norm=RMSNorm, k_norm=RMSNorm, rotary_emb=RotaryEmbedding):
        return False
    q, k = attention.q_norm, attention.k_norm
    return (q.eps, q.offset, q.weight.dtype) == (k.eps, k.offset, k.weight.dtype)


def _fuses_gate(mlp: Any, is_decoding: bool) -> bool:
    wanted = is_decoding if mlp.fuse_projections is None else mlp.fuse_projections
    if not (wanted and can_pass_by(mlp, gate_proj=DENSE, up_proj=DENSE, swiglu=SwiGLU)):
        return False
    return (mlp.swiglu.alpha, mlp.swiglu.limit, mlp.swiglu.up_offset) == (1, None, 0)


def _is_decoding_on_cpu(mlp: Any, x: ms.Tensor) -> bool:
    return x.shape[1:2] == (1,) and not records_gradients() and choice.resolve(mlp.backend) == "cpu"


# fuses_gate(mlp, x): whether `linear_swiglu` stands in for the first two projections and the gate.
fuses_gate = AtCompileTime(
    "fuses_gate",
    lambda mlp, x: _fuses_gate(mlp, _is_decoding_on_cpu(mlp, x)),
    lambda mlp, _x: _fuses_gate(mlp["value"], False),
)


@at_compile_time
def has_head(model: Any) -> bool:
    """A tied model has none, until someone gives it one."""
    return getattr(model, "lm_head", None) is not None


@at_compile_time
def fuses_head(model: Any) -> bool:
    """Whether the head is only a matrix. Then the fused loss can read it, and the logits never exist in full."""
    return not has_head(model) or (can_pass_by(model, lm_head=DENSE) and model.lm_head.bias is None)


@at_compile_time
def head_is_frozen(model: Any) -> bool:
    return fuses_head(model) and not model._head_matrix().requires_grad
