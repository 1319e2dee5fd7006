"""Which tokens of a batch see each other, worked out once for all layers."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .npu import left_neighbours

__all__ = ["document_ids", "find_documents", "left_neighbours"]


def document_ids(positions: Tensor) -> Tensor:
    """int32 [rows, S]. A position that is not greater than the one before it starts a new document."""
    rows = positions.reshape(-1, positions.shape[-1])
    return ops.stop_gradient(ops.cumsum(ops.cast(rows <= left_neighbours(rows), ms.int32), 1))


def find_documents(
    tokens: Tensor, positions: Tensor | None, segments: Tensor | None, *, backend: str | None = None
) -> Any:
    """What to give every layer's `self_attention` as its `segments`. `tokens` is any [B, S, ...] tensor."""
    if segments is None and positions is not None and not _is_npu():
        return document_ids(positions)
    return segments


@ops.constexpr(reuse_result=False)
def _is_npu() -> bool:
    return ms.get_context("device_target") == "Ascend"
