"""Whether a fused operator may pass over a part of a cell, because that is as mindformers built it."""

from typing import Any

from mindspore import nn, ops

from ...runtime.staging import at_compile_time
from ..rules import Members, is_untouched, stock_class
from .layouts import GRAPH

PYNATIVE = "mindformers.pynative"
NORMS = (f"{GRAPH}.transformer.norm.FusedRMSNorm", f"{PYNATIVE}.layers.layer_norm.FusedRMSNorm")
_KNOWN = {
    *NORMS,
    f"{GRAPH}.loss_func.CrossEntropyLoss",
    f"{GRAPH}.base_models.common.embeddings.rope_utils.ApplyRotaryPosEmb",
    f"{PYNATIVE}.base_models.common.embeddings.rope_utils.ApplyRotaryPosEmb",
    f"{GRAPH}.transformer.identity_op.IdentityOp",
    f"{PYNATIVE}.layers.identity_op.IdentityOp",
    *(f"{PYNATIVE}.layers.activation.{name}" for name in ("SiLU", "FusedSwiGlu", "ClampedSwiGlu")),
}
_MARKS = {"recompute", "recompute_comm_op", "offload"}


def marks(cell: nn.Cell, *names: str) -> set[str]:
    """What `select_recompute`, `select_comm_recompute` and `op_swap` have set on its primitives, or the named."""
    members = [vars(cell).get(name) for name in names] if names else vars(cell).values()
    return {
        mark for each in members if isinstance(each, ops.Primitive) for mark in _MARKS & each.attrs.keys()
    }


def _is_stock(part: Any, owner: nn.Cell) -> bool:
    kind = stock_class(part)
    if kind not in _KNOWN:
        return False
    recomputed = "output_recompute" in part.get_flags()  # only a call of its own `recompute` sets this
    marked = kind.startswith(GRAPH) and marks(part)  # PyNative mode has none, and would search at every call
    return is_untouched(part, owner) and not recomputed and not marked


def has_stock_parts(cell: nn.Cell, names: tuple[str, ...]) -> bool:
    return all(_is_stock(getattr(cell, name), cell) for name in names)


@at_compile_time
def _may_join(cell: nn.Cell) -> bool:
    """Asked at each call or compilation, since hooks and wrappers may come after the patch."""
    return has_stock_parts(cell, cell._joined.passes_over)


def joined_members(*_: Any) -> Members:
    """For a cell whose `_joined` is a view of it."""

    def construct(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _may_join(self):
            return self._joined.construct(*args, **kwargs)
        return self._unfused_construct(*args, **kwargs)

    return {"construct": construct}


def joined_method(name: str, original: Any, *_: Any) -> Members:
    """The same for another method, in PyNative mode."""
    own = getattr(original, name)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _may_join(self):
            return getattr(self._joined, name)(*args, **kwargs)
        return own(self, *args, **kwargs)

    return {name: method}
