"""RoPE of q and k in one launch, with their norms where the attention has them."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from ...ops.rms_norm_rope import rms_norm_rope_qk
from ...ops.rope import rope_qk
from ..rules import Members, Operators
from ..view import View, borrowed, view
from .layouts import layout, split
from .norms import weight_for

ROTARY, NORMS = ("apply_rotary_pos_emb",), ("q_layernorm", "k_layernorm")


class _Attention(View):
    def turn(self, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
        if not self.normalises:
            return self.fused(q, k, cos, sin, layout="SBHD", backend=self.backend)
        q_norm, k_norm = self.cell.q_layernorm, self.cell.k_layernorm
        q_weight, k_weight = weight_for(q, q_norm.weight), weight_for(k, k_norm.weight)
        return self.fused(
            q, k, q_weight, k_weight, cos, sin, eps=q_norm.eps, layout="SBHD", backend=self.backend
        )

    def tables(self, freqs: Tensor, mscale: Any) -> tuple[Tensor, Tensor]:
        """mindformers scales the angles, not cos and sin."""
        rotary = self.cell.apply_rotary_pos_emb
        angles = rotary.mul_mscale(freqs, mscale)
        return ops.cast(rotary.cos(angles), ms.float32), ops.cast(rotary.sin(angles), ms.float32)


class GraphAttention(_Attention):
    BORROWED = ("construct", "get_query_key_value_tensors")

    def _apply_rotary_pos_emb(self, q: Tensor, k: Tensor, rotary: Any) -> Any:
        cos, sin = self.tables(rotary[0], rotary[1])
        return self.turn(q, k, cos, sin)


class EagerAttention(_Attention):
    """Its own code turns q and k apart. So it gets no angles, and the projection's step gets the tables."""

    BORROWED = ()

    def construct(
        self,
        hidden_states: Tensor,
        attention_mask: Any,
        key_value_states: Any = None,
        rotary_pos_emb: Any = None,
        prefix_keys_values: Any = None,
        actual_seq_len: Any = None,
        mscale: float = 1.0,
        rotary_cos_sin: Any = None,
    ) -> Any:
        tables = rotary_cos_sin or self.tables(rotary_pos_emb, mscale)
        own = self.cell._unfused_class.construct
        return own(self, hidden_states, attention_mask, tables, None, prefix_keys_values, actual_seq_len)

    def get_query_key_value_tensors(self, hidden_states: Tensor, tables: Any) -> Any:
        q, k, v = type(self.cell).get_query_key_value_tensors(self, hidden_states)
        heads = (*q.shape[:2], -1, self.head_dim)
        return *self.turn(q.reshape(heads), k.reshape(heads), *tables), v


def attributes(kind: Any, cell: nn.Cell, operators: Operators, backend: str | None) -> Members:
    normalises = "rms_norm_rope_qk" in operators

    def layouts() -> Any:
        heads = layout("cp", "dp", "tp", "None")
        table = layout("None", "dp" if cell.apply_rotary_pos_emb.append_eod else "None", "None", "None")
        return heads, heads, *[layout("None")] * (2 * normalises), table, table

    members = {
        "fused": split(rms_norm_rope_qk if normalises else rope_qk, layouts),
        "backend": backend,
        "normalises": normalises,
        "passes_over": ROTARY + NORMS if normalises else ROTARY,
        **dict.fromkeys(NORMS if normalises else ()),
    }
    return {"_joined": view(cell, kind, borrowed(cell, *kind.BORROWED), **members)}
