"""RotaryEmbedding computes some rows with built-in operators, which CANN must have in those dtypes."""

from ..layers.test_rotary import test_angles_are_float64, test_computed_rows_are_exact_at_long_positions
from ..layers.test_rotary_sections import test_one_graph_serves_any_length, test_sections_from_a_config

__all__ = [
    "test_angles_are_float64",
    "test_computed_rows_are_exact_at_long_positions",
    "test_one_graph_serves_any_length",
    "test_sections_from_a_config",
]
