"""DeepSeek's attention in PyNative mode: V3's latent heads, and V4's heads whose last channels turn.

Both pair adjacent channels. mindformers moves those into halves and turns them there; here they stay in place.
"""

from typing import Any

from mindspore import Tensor, mint, nn

from ...ops.latent_qkv import latent_qkv
from ...ops.rms_norm_rope import rms_norm_rope_qk
from ...ops.rope import rope
from ...runtime.staging import narrow, widen
from ..rules import Members, Operators
from ..view import View, borrowed, view
from .norms import local, weight_for

LATENT_PARTS = ("apply_rotary_emb_q", "apply_rotary_emb_k")
# With context_parallel_async, hooks on these send q and v while the next projection runs.
_HANDOFFS = ("q_handoff", "k_handoff", "v_handoff")
V4_PARTS, V4_NORMS = ("apply_rotary_emb",), ("kv_layernorm",)
COMPRESSOR_PARTS = ("apply_rope",)
_PAIRS: dict[str, Any] = {"interleaved": True, "layout": "SBHD"}


class _Turning(View):
    def paired(self, table: Tensor) -> Tensor:
        """Without `rotary_interleaved`, mindformers' angles are in two equal halves."""
        if self.config.rotary_interleaved:
            return table
        return mint.repeat_interleave(table.narrow(-1, 0, table.shape[-1] // 2), 2, table.ndim - 1)

    def tables(self, freqs: Tensor, mscale: float = 1) -> tuple[Tensor, Tensor]:
        """mindformers scales the angles, not cos and sin."""
        angles = self.paired(freqs if mscale == 1 else freqs * mscale)
        return mint.cos(angles), mint.sin(angles)


class _Latent(_Turning):
    def get_query_key_value_tensors(
        self,
        hidden_states: Tensor,
        rotary_pos_emb: Any = None,
        mscale: float = 1.0,
        rotary_cos_sin: Any = None,
    ) -> Any:
        cell = self.cell
        if rotary_pos_emb is None:
            return cell._unfused_class.get_query_key_value_tensors(cell, hidden_states)
        if rotary_cos_sin is None:
            cos, sin = self.tables(rotary_pos_emb, mscale)
        else:  # with apply_rope_fusion, the model has paired them
            cos, sin = (widen(x if cell.config.apply_rope_fusion else self.paired(x)) for x in rotary_cos_sin)
        sizes = [cell.q_rank, cell.kv_lora_rank, cell.qk_pos_emb_head_dim]
        q, kv, k_rope = cell.split(cell.linear_qkv(hidden_states), sizes, dim=-1)
        if cell.q_layernorm is not None:
            q = cell.linear_qb(cell.q_layernorm(q))
        kv = cell.linear_kvb(cell.k_layernorm(kv))
        q = q.reshape(*q.shape[:2], -1, cell.q_head_dim)
        kv = kv.reshape(*kv.shape[:2], -1, cell.qk_head_dim + cell.v_head_dim)
        heads = latent_qkv(q, kv, k_rope.unsqueeze(2), cos, sin, **_PAIRS, backend=self.backend)
        q, k, v = (narrow(x, cell.compute_dtype) for x in heads)
        if cell.input_layout == "TND":
            q, k, v = map(cell.sbh2tnd, (q, k, v))
        return q, k, v


def latent_attributes(cell: nn.Cell, _: Operators, backend: str | None) -> Members:
    return {"_joined": view(cell, _Latent, {}, backend=backend, passes_over=LATENT_PARTS + _HANDOFFS)}


class _Tail(_Turning):
    """For code that splits off a head's last channels, turns them, and joins them again. Here heads stay whole."""

    def split(self, heads: Tensor, *_: Any, **__: Any) -> tuple[None, Tensor]:
        return None, heads

    def apply_rope(
        self, heads: Tensor, freqs: Tensor, mscale: float, inverse: bool = False, **_: Any
    ) -> Tensor:
        cos, sin = self.tables(freqs, mscale)
        return rope(heads, cos, sin, **_PAIRS, tail=True, inverse=inverse, backend=self.backend)

    apply_rotary_emb = apply_rope

    def cat(self, parts: list[Tensor], **_: Any) -> Tensor:
        return parts[1]


def tail_attributes(method: str, cell: nn.Cell, _: Operators, backend: str | None) -> Members:
    return {
        "_joined": view(cell, _Tail, borrowed(cell, method), backend=backend, passes_over=COMPRESSOR_PARTS)
    }


class _V4(_Turning):
    """mindformers normalises q in the middle of its `construct`, where nothing can be exchanged."""

    def construct(
        self,
        x: Tensor,
        attention_mask: Any = None,
        rotary_pos_emb: Any = None,
        prefix_keys_values: Any = None,
        pad_zeros: Any = None,
        actual_seq_len: Any = None,
        mscale: float = 1.0,
        rotary_cos_sin: Any = None,
    ) -> Tensor:
        cell, (length, batch, _) = self.cell, x.shape
        if prefix_keys_values is not None or pad_zeros:  # it says why not
            return cell._unfused_construct(x, prefix_keys_values=prefix_keys_values, pad_zeros=pad_zeros)
        tables = self.tables(cell.rotary_pos_emb(length)[0])
        options = {**_PAIRS, "tail": True, "backend": self.backend}

        compressed = cell.q_layernorm(cell.linear_q_down_proj(x))
        q = cell.linear_q_up_proj(compressed).reshape(length, batch, -1, cell.q_head_dim)
        k, norm = cell.linear_kv_proj(x).unsqueeze(2), cell.kv_layernorm
        weight = weight_for(k, norm.weight)
        q, k = rms_norm_rope_qk(q, k, mint.ones_like(weight), weight, *tables, eps=norm.eps, **options)

        k = cell.cast(k, cell.compute_dtype)
        heads = cell.core_attention(q, k, x, compressed, actual_seq_len=actual_seq_len)
        heads = rope(heads, *tables, inverse=True, **options)

        groups = cell.config.o_groups
        weights = local(cell.linear_o_group_proj).reshape(groups, cell.config.o_lora_rank, -1)
        by_group = cell.bmm(heads.reshape(length * batch, groups, -1).swapaxes(0, 1), weights.swapaxes(1, 2))
        return cell.cast(cell.linear_proj(by_group.swapaxes(0, 1).reshape(length, batch, -1)), x.dtype)


def v4_attributes(cell: nn.Cell, operators: Operators, backend: str | None) -> Members:
    if "rms_norm_rope_qk" in operators:
        return {"_joined": view(cell, _V4, {}, backend=backend, passes_over=V4_PARTS + V4_NORMS)}
    methods = borrowed(cell, "construct", "_apply_forward_rope")
    return {"_joined": view(cell, _Tail, methods, backend=backend, passes_over=V4_PARTS)}
