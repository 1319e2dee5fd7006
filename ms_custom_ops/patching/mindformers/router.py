"""`moe_route` and `moe_load` in the PyNative router. The balancing losses' formulas and logging stay its own."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn

from ...ops.moe import moe_load, moe_route
from ..rebinding import rebound
from ..rules import Members, Operators
from .norms import local, weight_for


def members(original: Any, _: Operators, backend: str | None) -> Members:
    """The methods of the balancing losses get the logits in place of the scores."""

    def construct(
        self: nn.Cell, x: Tensor, expert_bias: Tensor | None = None, input_ids: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        length, batch, width = x.shape
        logits = self.linear(
            self.cast(x.reshape(-1, width), self.config.moe_router_dtype), local(self.weight)
        )
        grouped = self.num_expert_groups > 0
        weights, experts, counts = moe_route(
            logits,
            self.top_k,
            score=self.score_func,
            bias=None if expert_bias is None else weight_for(logits, expert_bias),
            groups=self.num_expert_groups if grouped else None,
            top_groups=self.num_limited_groups if grouped else None,
            normalize=bool(self.route_norm),
            scale=self.route_scale,
            backend=backend,
        )
        if self.moe_aux_loss_coeff > 0:
            weights = self._compute_aux_loss(logits, weights, length, batch)
        return weights, self.cast(experts, ms.int64), counts

    def by_sequence(self: nn.Cell, logits: Tensor, _: None, batch: int, reduce_count_cp: bool = False) -> Any:
        by_token = logits.reshape(-1, batch, self.num_experts)
        shares, counts = moe_load(by_token, self.top_k, score=self.score_func, backend=backend)
        shares, counts = shares.reshape(-1), self.cast(counts.reshape(-1), ms.float32)
        if self._tp_size == self._cp_size == 1:
            return shares, counts
        return self._reduce_pair(shares, counts, reduce_count_cp)

    def of_all(self: nn.Cell, logits: Tensor, _: None, reduce_count_cp: bool = False) -> Any:
        return by_sequence(self, logits, None, 1, reduce_count_cp)

    names = {"compute_routing_scores_for_aux_loss": lambda logits, *_: (None, logits)}
    return {
        "construct": construct,
        "_compute_aux_loss": rebound(original._compute_aux_loss, names),
        "_reduce_seq_sum_pair": by_sequence,
        "_reduce_token_sum_pair": of_all,
    }
