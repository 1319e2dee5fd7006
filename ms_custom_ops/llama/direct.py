"""Decoding on a CPU without MindSpore, whose cost for each kernel of a graph is near a small model's arithmetic.

The kernels of a one-token step are bound once to arrays and to the weights' memory, and called again for each
token. That restates the forward pass, so it serves only a model in which nothing has been replaced.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn

from ..backends import choice, library
from ..layers.dense import HostDense, is_altered, precision
from ..layers.rms_norm import RMSNorm
from ..layers.rope import RotaryEmbedding
from ..ops.attention import cached_attention_attrs
from .attention import LlamaAttention
from .block import LlamaBlock, LlamaMLP
from .embedding import Embedding
from .trunk import Trunk

Array = np.ndarray


def is_as_built(model: Any) -> bool:
    """Whether `DirectCache` computes what the model's cells would."""
    return (
        ms.get_context("device_target") == "CPU"
        and all(_is_plain(cell, kind) for cell, kind in _cells(model))
        and len({parameter.dtype for parameter in model.get_parameters()}) == 1
    )


def _cells(model: Any) -> Iterator[tuple[Any, type]]:
    """Each with the class that it was built as, and before its children, which a stranger need not have."""
    yield (trunk := model.model), Trunk
    yield from ((trunk.embed_tokens, Embedding), (trunk.norm, RMSNorm))
    if getattr(model, "lm_head", None) is not None:
        yield model.lm_head, HostDense
    for block in trunk.layers:
        yield block, LlamaBlock
        yield from ((block.input_layernorm, RMSNorm), (block.post_attention_layernorm, RMSNorm))
        yield (mlp := block.mlp), LlamaMLP
        yield from ((each, HostDense) for each in (mlp.gate_proj, mlp.up_proj, mlp.down_proj))
        yield (attn := block.self_attn), LlamaAttention
        yield from ((each, HostDense) for each in (attn.q_proj, attn.k_proj, attn.v_proj, attn.o_proj))
        yield attn.rotary_emb, RotaryEmbedding
        if attn.qk_norm:
            yield from ((attn.q_norm, RMSNorm), (attn.k_norm, RMSNorm))


def _is_plain(cell: Any, kind: Any) -> bool:
    written_in = getattr(kind.construct, "__globals__", {}).get("__name__")  # `wraps` copies __module__
    if type(cell) is not kind or written_in != kind.__module__:
        return False
    if kind is RotaryEmbedding and (cell._trained is not None or cell.layout != "BSHD"):
        return False  # it computes its rows with MindSpore's operators
    if kind is RMSNorm and cell.offset:
        return False
    on_cpu = choice.resolve(getattr(cell, "backend", "cpu")) == "cpu"
    return on_cpu and not is_altered(cell) and not precision(cell)


class DirectCache:
    """Like step.py's `Cache`."""

    def __init__(self, model: Any, real: Array) -> None:
        model.init_parameters_data()
        self.trunk, head = model.model, getattr(model, "lm_head", None)
        self.head = self.trunk.embed_tokens if head is None else head
        self.table = self.trunk.embed_tokens.weight.asnumpy()
        self.stores = [
            np.zeros((2, *real.shape, block.self_attn.kv_heads, block.self_attn.head_dim), self.table.dtype)
            for block in self.trunk.layers
        ]
        self.segments, self.length = real.astype(np.int32) - 1, 0
        self.kept: _Step | None = None

    def extend(self, ids: Array, positions: Array) -> Array:
        end = self.length + ids.shape[1]
        slots = np.moveaxis(np.mgrid[: len(ids), self.length : end], 0, -1)
        inputs = [self.table[ids], *(np.array(x, np.int32, order="C") for x in (positions, slots, [end]))]
        self.length = end
        if ids.shape[1] > 1:  # keeping this step would keep every layer's activations
            return _Step(self, inputs, keep=False).logits.astype(np.float32)
        if self.kept is None:
            self.kept = _Step(self, inputs, keep=True)
        else:
            self.kept.again(inputs)
        return self.kept.logits.astype(np.float32)


class _Step:
    """Runs as it is made."""

    def __init__(self, cache: DirectCache, inputs: list[Array], keep: bool) -> None:
        self.inputs, self.keep, self.segments = inputs, keep, cache.segments
        self.calls: list[Callable[[], object]] = []
        branch, hidden = inputs[0], None
        for block, store in zip(cache.trunk.layers, cache.stores, strict=True):
            normed, hidden = self.norm(block.input_layernorm, branch, hidden)
            branch = self.attention(block.self_attn, normed, store)
            normed, hidden = self.norm(block.post_attention_layernorm, branch, hidden)
            branch = self.mlp(block.mlp, normed)
        normed = self.norm(cache.trunk.norm, branch, hidden)[0]
        last = np.empty_like(normed[:, -1], order="C")
        self.do(partial(np.copyto, last, normed[:, -1]))
        self.logits = self.dense(cache.head, last)

    def again(self, inputs: list[Array]) -> None:
        for bound, new in zip(self.inputs, inputs, strict=True):
            bound[...] = new
        for call in self.calls:
            call()

    def do(self, call: Callable[[], object]) -> None:
        call()
        if self.keep:
            self.calls.append(call)

    def launch(self, name: str, attrs: library.Attrs, *inputs: Any) -> list[Array]:
        arrays = [np.ascontiguousarray(x.asnumpy()) if isinstance(x, ms.Tensor) else x for x in inputs]
        call, outputs = library.load("cpu").prepare(name, arrays, attrs)
        self.do(call)
        return outputs

    def norm(self, cell: RMSNorm, x: Array, residual: Array | None = None) -> list[Array]:
        """The normalised sum, and the sum."""
        if residual is None:
            return [*self.launch("rms_norm", [cell.eps], x, cell.weight), x]
        return self.launch("add_rms_norm", [cell.eps], x, residual, cell.weight)

    def dense(self, cell: nn.Cell, x: Array) -> Array:
        (y,) = self.launch("matmul", (False, True), x, cell.weight)
        if getattr(cell, "has_bias", False):
            self.do(partial(np.add, y, cell.bias.asnumpy(), out=y))
        return y

    def mlp(self, cell: LlamaMLP, x: Array) -> Array:
        gate, up = cell.gate_proj, cell.up_proj
        if cell.fuse_projections is False or gate.has_bias or up.has_bias:
            (y,) = self.launch("swiglu", (), self.dense(gate, x), self.dense(up, x))
        else:
            absent = np.zeros(1, x.dtype)
            (y,) = self.launch("linear_swiglu", (False, False), x, gate.weight, up.weight, absent, absent)
        return self.dense(cell.down_proj, y)

    def attention(self, cell: LlamaAttention, x: Array, store: Array) -> Array:
        (_, positions, slots, length), rotary, tokens = self.inputs, cell.rotary_emb, x.shape[:2]
        q, k, v = (
            self.dense(each, x).reshape(*tokens, -1, cell.head_dim)
            for each in (cell.q_proj, cell.k_proj, cell.v_proj)
        )
        if cell.qk_norm:
            q, k = self.norm(cell.q_norm, q)[0], self.norm(cell.k_norm, k)[0]
        lookup_in_bshd = (0, rotary.interleaved, True, False)
        q, k = self.launch("rope_qk", lookup_in_bshd, q, k, rotary.cos, rotary.sin, positions)
        attrs = cached_attention_attrs(cell.scale, cell.window)
        (y,) = self.launch("cached_attention", attrs, q, *store, self.segments, length, slots, k, v)
        return self.dense(cell.o_proj, y.reshape(*tokens, -1))
