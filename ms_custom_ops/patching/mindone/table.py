"""The classes of mindone that `patch` knows, and what it does with each."""

from functools import cache, partial
from typing import Any

from mindspore import nn

from ..rebinding import find, rebound, uses
from ..rules import Members, Operators, Request, Rule, Table, is_untouched, require
from ..view import view
from . import attention, layers, loss, qk_norm
from .families import FAMILIES, Family

_ROTATE, _ATTEND = "apply_rotary_pos_emb", "eager_attention_forward"
_GATES = {"SiLU": "swiglu", "SiLUActivation": "swiglu", "GELUTanh": "geglu", "NewGELUActivation": "geglu"}


def _require_call(cell: nn.Cell, called: str) -> None:
    require(uses(type(cell).construct, called), f"its construct does not call {called}")


def _require_eager(cell: nn.Cell) -> None:
    kind = cell.config._attn_implementation
    require(kind == "eager", f"its attn_implementation is {kind}, not eager")


def _check_rope(family: Family, cell: nn.Cell, request: Request) -> str:
    _require_call(cell, _ROTATE)
    joins = family.qk_norm and "rms_norm" in request.switches and qk_norm.has_stock_norms(family, cell)
    return "rms_norm_rope_qk" if joins else "rope"


def _check_attention(cell: nn.Cell, _: Request) -> str:
    _require_call(cell, _ATTEND)
    _require_eager(cell)
    return "attention"


@cache
def _steps(family: Family, original: Any, operators: Operators, backend: str | None, joined: bool) -> Members:
    """The attention's own code, with another rotation or another kernel."""
    rotate = qk_norm.rotation(family, backend) if joined else layers.rotation(backend)
    construct, names = original.construct, {} if operators == ("attention",) else {_ROTATE: rotate}
    if "attention" not in operators:
        return {"construct": rebound(construct, names)}
    attend = attention.forward(find(construct, _ATTEND), family, backend)
    return {
        "construct": attention.construct,
        "_with_weights": rebound(construct, names),
        "_without_weights": rebound(construct, {**names, _ATTEND: attend}),
    }


def _attention(family: Family, original: Any, operators: Operators, backend: str | None) -> Members:
    members = dict(_steps(family, original, operators, backend, False))
    if "rms_norm_rope_qk" in operators:
        members.update(qk_norm.members(family), _apart=members["construct"])
    return members


def _attention_view(family: Family, cell: nn.Cell, operators: Operators, backend: str | None) -> Members:
    if "rms_norm_rope_qk" not in operators:
        return {}
    return {
        "_joined": view(cell, qk_norm.WithoutNorms, _steps(family, cell.__class__, operators, backend, True))
    }


def _check_trunk(cell: nn.Cell, _: Request) -> str:
    """Those without this method also find packed documents in the positions, so no mask is known to be plain."""
    stock = hasattr(type(cell), "_update_causal_mask") and "_update_causal_mask" not in vars(cell)
    require(stock, "its mask is not known")
    _require_eager(cell)
    return "attention"


def _trunk(*_: Any) -> Members:
    return {"construct": attention.trunk_construct}


def _check_gate(family: Family, cell: nn.Cell, _: Request) -> str:
    activation = getattr(cell, family.activation)
    gate = _GATES.get(type(activation).__name__, "")
    require(
        gate == "swiglu" or (gate and not family.packed),
        f"its activation, {type(activation).__name__}, is not SiLU or a GELU that can be fused",
    )
    require(is_untouched(activation, activation), "its activation has a hook")
    return gate


def _mlp(family: Family, _: Any, operators: Operators, backend: str | None) -> Members:
    return {"construct": layers.mlp(family, operators[0], backend)}


def _norm(family: Family, _: Any, __: Operators, backend: str | None) -> Members:
    return {"construct": layers.norm(family, backend)}


def _check_loss(family: Family, cell: nn.Cell, request: Request) -> str:
    _require_call(cell, family.criterion or "loss_function")
    standard = family.criterion or getattr(cell.loss_function, "__name__", None) == "ForCausalLMLoss"
    require(standard, "it has a loss_function of its own")
    return "cross_entropy" if request.keep_logits else "linear_cross_entropy"


def _loss(family: Family, original: Any, operators: Operators, backend: str | None) -> Members:
    if family.criterion:
        members = {"construct": rebound(original.construct, {family.criterion: loss.criterion(backend)})}
    else:
        members = {"construct": original.construct, "loss_function": loss.loss_function(backend)}
    if "linear_cross_entropy" in operators:
        members.update(_with_logits=members["construct"], construct=loss.without_logits(family, backend))
    return members


def _rules(family: Family) -> dict[str, Rule]:
    """By the end of a class's name."""
    return {
        "Attention": Rule(
            {"rope": partial(_check_rope, family), "attention": _check_attention},
            partial(_attention, family),
            partial(_attention_view, family),
        ),
        "Model": Rule({"attention": _check_trunk}, _trunk, reported=False),
        "MLP": Rule({"swiglu": partial(_check_gate, family)}, partial(_mlp, family)),
        "RMSNorm": Rule({"rms_norm": lambda *_: "rms_norm"}, partial(_norm, family)),
        "ForCausalLM": Rule({"loss": partial(_check_loss, family)}, partial(_loss, family)),
    }


MINDONE = Table(
    covers=f"mindone's {', '.join(FAMILIES)}",
    rules={
        f"mindone.transformers.models.{name.lower()}.modeling_{name.lower()}.{name}{part}": rule
        for name, family in FAMILIES.items()
        for part, rule in _rules(family).items()
    },
    lookalikes={part: tuple(rule.checks) for part, rule in _rules(Family()).items() if rule.reported},
)
