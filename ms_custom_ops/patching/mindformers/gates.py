"""SwiGLU in a graph, between an MLP's two projections, which are called as cells, so that adapters and hooks work."""

from typing import Any

from mindspore import Tensor, nn

from ..._mindspore import splits_graphs
from ...ops.swiglu import swiglu, swiglu_packed
from ..rules import Members, Operators
from .layouts import layout, split


def graph_members(interleaved: bool, _: Any, __: Operators, backend: str | None) -> Members:
    def construct(
        self: Any, hidden_states: Tensor, per_token_scale: Any = None, extra_loss: Any = 0.0
    ) -> Any:
        if per_token_scale is not None:
            return self._unfused_construct(hidden_states, per_token_scale, extra_loss)
        x, bias = self.linear_fc1(hidden_states)
        if bias is not None:
            x = self.add(x, bias)
        if self._splits_first:
            gate, up = self.split(x, (x.shape[-1] // 2, x.shape[-1] // 2), -1)
            gated = self._fused(gate, up, backend=backend)
        else:
            gated = self._fused(x, interleaved=interleaved, backend=backend)
        output, output_bias = self.linear_fc2(gated)
        return output, output_bias, extra_loss

    return {"construct": construct}


def graph_attributes(interleaved: bool, cell: nn.Cell, *_: Any) -> Members:
    """Unless they are interleaved, each device has a [gate | up] of its own, which the MLP's `split` takes apart."""
    splits_first = not interleaved and splits_graphs() and cell.config.tensor_model_parallel_size > 1
    function, inputs = (swiglu, 2) if splits_first else (swiglu_packed, 1)
    return {
        "_splits_first": splits_first,
        "_fused": split(function, lambda: (layout("cp", "dp", "tp"),) * inputs),
    }
