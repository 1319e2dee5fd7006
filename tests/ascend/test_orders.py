"""The orders of tests/llama/test_orders.py, on the ascend backend."""

from ..llama.test_orders import (
    _files,
    test_a_random_order_trains_as_a_plain_run,
    test_each_pass_through_a_recomputed_block_keeps_its_dropout_masks,
)

__all__ = [
    "_files",
    "test_a_random_order_trains_as_a_plain_run",
    "test_each_pass_through_a_recomputed_block_keeps_its_dropout_masks",
]
