"""The RotaryEmbedding layer: RoPE with its tables."""

from collections.abc import Mapping
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..ops.rope import layout_code, rope_qk
from ..ops.staging import Staged, is_empty
from .base import OwnPrecision
from .rotary_config import rotary_arguments
from .scaling import frequencies
from .settings import Settings, read_config

MAX_HEAD_DIM = 2**16
MAX_TABLE_ELEMENTS = 2**27  # a million positions of 128 channels: 1 GiB for cos and sin


class RotaryEmbedding(OwnPrecision):
    """Rotates q and k to their positions, which are 0, 1, 2, ... unless given.

    `scaling` is a config's `rope_scaling` dict. The tables are built in float64 and kept in float32, under
    AMP too, and are not parameters. Share one instance between a model's layers.

    The dynamic and longrope types depend on the largest position in a call. They keep no tables and no
    state, and compute the rows of each call, so positions may go past `max_positions`.
    """

    def __init__(
        self,
        head_dim: int,
        max_positions: int = 4096,
        base: float = 10000.0,
        *,
        rotary_dim: int | None = None,
        scaling: Mapping[str, Any] | None = None,
        interleaved: bool = False,
        layout: str = "BSHD",
        backend: str | None = None,
    ) -> None:
        super().__init__(backend)
        sizes = {"head_dim": head_dim, "max_positions": max_positions, "rotary_dim": rotary_dim}
        given = Settings(
            {**sizes, "base": base, "scaling": scaling, "interleaved": interleaved}, "RotaryEmbedding"
        )
        layout_code("RotaryEmbedding", layout)
        self.layout, self.interleaved = layout, given.flag("interleaved", False)
        self.head_dim, self.max_positions = (
            given.count("head_dim", limit=MAX_HEAD_DIM),
            given.count("max_positions"),
        )
        self.rotary_dim = given.count("rotary_dim", self.head_dim, limit=self.head_dim)
        if self.rotary_dim % 2:
            raise given.error("rotary_dim" if "rotary_dim" in given else "head_dim", "to be even")
        if given.number("base") <= 1:
            raise given.error("base", "to be above 1")
        scaling = given.section("scaling")
        if Settings(scaling, "RoPE scaling").number("rope_theta", base) != given.number("base"):
            raise given.error("base", f"to equal rope_theta in scaling, {scaling['rope_theta']}")

        rule = frequencies(self.rotary_dim, given.number("base"), self.max_positions, scaling)
        self._amplitude, self._trained, self._growth = rule.amplitude, rule.trained, rule.growth
        self._sequence_axis = layout.replace("T", "S").index("S")
        if rule.trained is None:
            self.cos, self.sin = self._tables(rule.values)
        else:
            long_values = rule.values if rule.long_values is None else rule.long_values
            self._short, self._long = (
                Tensor(self._per_channel(rule.values)),
                Tensor(self._per_channel(long_values)),
            )
            # Multiplying the base by r^(R / (R - 2)) multiplies the frequencies by these powers of r.
            self._powers = Tensor(self._per_channel(np.linspace(0, -1, len(rule.values))))

    @classmethod
    def from_config(
        cls, config: Any, *, layer_type: str | None = None, **overrides: Any
    ) -> "RotaryEmbedding":
        """From a Hugging Face config: a dict, a config object, or a path to config.json.

        `overrides` replace the constructor's arguments. `layer_type` chooses among a config's several RoPEs.
        """
        arguments = rotary_arguments(read_config(config), layer_type)
        if arguments["rotary_dim"] == arguments["head_dim"]:
            arguments["rotary_dim"] = None
        return cls(**{**arguments, **overrides})

    def _per_channel(self, per_pair: np.ndarray) -> np.ndarray:
        return np.repeat(per_pair, 2, -1) if self.interleaved else np.concatenate((per_pair, per_pair), -1)

    def _tables(self, per_pair: np.ndarray) -> list[Tensor]:
        if self.max_positions * self.rotary_dim > MAX_TABLE_ELEMENTS:
            raise ValueError(
                f"RotaryEmbedding: {self.max_positions} positions of {self.rotary_dim} channels "
                f"pass the limit of {MAX_TABLE_ELEMENTS} for a table. "
                "Lower max_positions (max_position_embeddings in a config)."
            )
        angles = np.outer(np.arange(self.max_positions), per_pair)
        halves = [(self._amplitude * wave(angles)).astype(np.float32) for wave in (np.cos, np.sin)]
        return [Tensor(self._per_channel(half)) for half in halves]

    def construct(self, q: Tensor, k: Tensor, positions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        limit = self.max_positions if positions is None and self._trained is None else None
        _check(self.layout, self.head_dim, limit, q)
        if positions is None:
            positions = count_up(q.shape[self._sequence_axis])
        if self._trained is None:
            cos, sin = self.cos, self.sin
        else:
            cos, sin = self._rows(positions)
            positions = None
        return rope_qk(
            q, k, cos, sin, positions, layout=self.layout, interleaved=self.interleaved, backend=self.backend
        )

    def _rows(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """cos and sin for each token, under a type that depends on the length."""
        if is_empty(positions):
            nothing = ops.zeros((*positions.shape, self.rotary_dim), ms.float32)
            return nothing, nothing
        positions = ops.cast(positions, ms.float64)
        excess = ops.relu(ops.amax(positions) + 1 - self._trained)
        if self._growth:
            per_channel = self._short * ops.pow(excess * self._growth / self._trained + 1, self._powers)
        else:
            per_channel = self._short + ops.sign(excess) * (self._long - self._short)
        angles = ops.expand_dims(positions, -1) * per_channel
        cos, sin = ops.cos(angles) * self._amplitude, ops.sin(angles) * self._amplitude
        return ops.cast(cos, ms.float32), ops.cast(sin, ms.float32)


def count_up(length: int) -> Tensor:
    """0, 1, ... length - 1, also where a graph learns the length only when it runs."""
    return ops.range(0, length, 1, 2**31 - 1)


def _check_shape(layout: str, head_dim: int, max_positions: int | None, shape: Any) -> bool:
    """What rope_qk cannot know. A negative length is one that a graph does not know yet."""
    if shape is None:
        raise TypeError("RotaryEmbedding: q needs to be a mindspore.Tensor")
    if -2 in shape:
        return True
    if len(shape) != len(layout) or shape[-1] not in (head_dim, -1):
        raise ValueError(
            f"RotaryEmbedding: q has shape {list(shape)}, but needs {layout} with D = {head_dim}"
        )
    length = shape[layout.replace("T", "S").index("S")]
    if max_positions is not None and length > max_positions:
        raise ValueError(f"RotaryEmbedding: q has {length} positions, but max_positions is {max_positions}")
    return True


_check = Staged(
    "check_rotary_shape",
    lambda *args: _check_shape(
        args[0], args[1], args[2], args[3].shape if isinstance(args[3], Tensor) else None
    ),
    lambda *args: _check_shape(args[0]["value"], args[1]["value"], args[2]["value"], args[3]["shape"]),
)
