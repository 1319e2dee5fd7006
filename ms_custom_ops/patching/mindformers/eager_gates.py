"""SwiGLU in PyNative mode, plain or clamped: in an MLP, in shared experts, and between the experts' products."""

from typing import Any

from mindspore import Tensor, nn

from ...ops.swiglu import swiglu_packed
from ..rules import Members, Operators
from ..view import View, borrowed, view

PARTS = ("activation_func",)


class _Gated(View):
    def gate(self, packed: Tensor, interleaved: bool) -> Tensor:
        limit = getattr(self.cell.activation_func, "clamp_value", None)
        return swiglu_packed(packed, interleaved=interleaved, limit=limit, backend=self.backend)


class Mlp(_Gated):
    BORROWED = ()

    def construct(self, hidden_states: Tensor, input_ids: Any = None) -> Tensor:
        return self.cell.linear_fc2(self.gate(self.cell.linear_fc1(hidden_states), interleaved=True))


class SharedExperts(Mlp):
    def construct(self, hidden_states: Tensor, input_ids: Any = None) -> Tensor:
        cell, output = self.cell, super().construct(hidden_states)
        if not cell.use_shared_expert_gate:
            return output
        share = cell.sigmoid(cell.shared_experts_gate(cell.cast(hidden_states, cell.router_dense_type)))
        return cell.mul_shared_gate(output, cell.cast(share, cell.compute_dtype))


class Experts(_Gated):
    """Their own code hands this type of activation the whole [gate | up]."""

    BORROWED = ("experts_forward",)
    activation_type = "fusedswiglu"

    def activation_func(self, packed: Tensor, _axis: int) -> Tensor:
        return self.gate(packed, interleaved=False)


def attributes(kind: Any, cell: nn.Cell, _: Operators, backend: str | None) -> Members:
    return {"_joined": view(cell, kind, borrowed(cell, *kind.BORROWED), backend=backend, passes_over=PARTS)}
