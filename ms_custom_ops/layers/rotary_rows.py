"""The name by which pickles of format version 3 find `RotaryRows`."""

from .rotary.rows import RotaryRows as RotaryRows
