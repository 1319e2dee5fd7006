"""The RotaryEmbedding layer: RoPE with its tables."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..ops.rms_norm_rope import rms_norm_rope_qk
from ..ops.rope import layout_code, rope, rope_qk
from ..runtime.staging import AtCompileTime, in_graph, is_empty
from .base import OwnPrecision
from .rotary.config import rotary_arguments
from .rotary.rows import RotaryRows
from .rotary.scaling import Frequencies, frequencies
from .settings import Settings, read_config

MAX_HEAD_DIM = 2**16
MAX_TABLE_ELEMENTS = 2**27  # a million positions of 128 channels: 1 GiB for cos and sin

Norms = tuple[Tensor, Tensor, float, float]


class RotaryEmbedding(OwnPrecision):
    """Rotates q and k to their positions, which are 0, 1, 2, ... unless given.

    `scaling` is a config's `rope_scaling` dict. The tables are built in float64 and kept in float32, under
    AMP too, and are not parameters. Share one instance between a model's layers.

    The dynamic and longrope types depend on the largest position in a call. They keep no tables and no
    state, and compute the rows of each call, so positions may go past `max_positions`.

    With `sections`, the counts of pairs that follow time, height and width, positions may be [3, B, S].

    With `norms=(q_weight, k_weight, eps, offset)` a call first normalises each head, in the same launch.
    """

    # Also for layers that were pickled without them.
    sections: tuple[int, ...] | None = None
    tail = False

    def __init__(
        self,
        head_dim: int,
        max_positions: int = 4096,
        base: float = 10000.0,
        *,
        rotary_dim: int | None = None,
        scaling: Mapping[str, Any] | None = None,
        interleaved: bool = False,
        tail: bool = False,
        sections: Sequence[int] | None = None,
        interleaved_sections: bool = False,
        layout: str = "BSHD",
        backend: str | None = None,
    ) -> None:
        super().__init__(backend)
        sizes = {"head_dim": head_dim, "max_positions": max_positions, "rotary_dim": rotary_dim}
        pairs = {
            "interleaved": interleaved,
            "tail": tail,
            "sections": sections,
            "interleaved_sections": interleaved_sections,
        }
        given = Settings({**sizes, **pairs, "base": base, "scaling": scaling}, "RotaryEmbedding")
        layout_code("RotaryEmbedding", layout)
        self.layout, self.interleaved = layout, given.flag("interleaved", False)
        self.tail = given.flag("tail", False)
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
        self._trained, self._growth = rule.trained, rule.growth
        self._sequence_axis = layout.replace("T", "S").index("S")
        if rule.trained is None:
            self.cos, self.sin = self._tables(rule)
        else:
            self.rows = RotaryRows(rule, self.interleaved)
        if "sections" in given:
            self.sections = given.counts("sections", 3)
            follows = np.eye(3, dtype=np.float32)[:, _axis_of_each_pair(given, self.rotary_dim // 2)]
            self._follows = Tensor(
                self._per_channel(follows, 0 * follows if rule.trained is None else follows)
            )
        elif given.flag("interleaved_sections", False):
            raise given.error("sections", "three counts, since interleaved_sections is set")

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        if "_short" in vars(self):  # pickled when the rows were computed in float64
            pairs = slice(0, None, 2) if self.interleaved else slice(self.rotary_dim // 2)
            short, long, _ = (
                self.__dict__.pop(name).asnumpy()[pairs] for name in ("_short", "_long", "_powers")
            )
            rule = Frequencies(short, self._amplitude, self._trained, long, self._growth)
            self.rows = RotaryRows(rule, self.interleaved)

    @classmethod
    def from_config(
        cls, config: Any, *, layer_type: str | None = None, **overrides: Any
    ) -> "RotaryEmbedding":
        """From a Hugging Face config: a dict, a config object, or a path to config.json.

        `overrides` replace the constructor's arguments. `layer_type` chooses among a config's several RoPEs.
        """
        arguments = rotary_arguments(read_config(config), layer_type, overrides)
        if arguments["rotary_dim"] == arguments["head_dim"]:
            arguments["rotary_dim"] = None
        return cls(**{**arguments, **overrides})

    def _per_channel(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """From values for the first and for the second channel of each pair."""
        return np.stack((first, second), -1 if self.interleaved else -2).reshape(len(first), -1)

    def _tables(self, rule: Frequencies) -> list[Tensor]:
        if self.max_positions * self.rotary_dim > MAX_TABLE_ELEMENTS:
            raise ValueError(
                f"RotaryEmbedding: {self.max_positions} positions of {self.rotary_dim} channels "
                f"pass the limit of {MAX_TABLE_ELEMENTS} for a table. "
                "Lower max_positions (max_position_embeddings in a config)."
            )
        angles = np.outer(np.arange(self.max_positions), rule.values)
        halves = [(rule.amplitude * wave(angles)).astype(np.float32) for wave in (np.cos, np.sin)]
        return [Tensor(self._per_channel(half, half)) for half in halves]

    def construct(
        self, q: Tensor, k: Tensor, positions: Tensor | None = None, *, norms: Norms | None = None
    ) -> tuple[Tensor, Tensor]:
        limit = self.max_positions if positions is None and self._trained is None else None
        _check(self.layout, self.head_dim, limit, q)
        if positions is None:
            positions = count_up(q.shape[self._sequence_axis])
        per_axis = _has_axes(self.layout, self.sections is not None, positions)
        if self._trained is None and not per_axis:
            cos, sin = self.cos, self.sin
        else:
            cos, sin = self._rows_of(positions, per_axis)
            positions = None
        layout, interleaved, tail, backend = self.layout, self.interleaved, self.tail, self.backend
        if norms is None:
            return rope_qk(
                q, k, cos, sin, positions, layout=layout, interleaved=interleaved, tail=tail, backend=backend
            )
        if len(norms) != 4:
            raise ValueError("RotaryEmbedding: norms needs to be (q_weight, k_weight, eps, offset)")
        q_weight, k_weight, eps, offset = norms
        return rms_norm_rope_qk(
            q,
            k,
            q_weight,
            k_weight,
            cos,
            sin,
            positions,
            eps=eps,
            offset=offset,
            layout=layout,
            interleaved=interleaved,
            tail=tail,
            backend=backend,
        )

    def _rows_of(self, positions: Tensor, per_axis: bool) -> tuple[Tensor, Tensor]:
        """cos and sin for each token."""
        shape = (positions.shape[1:] if per_axis else positions.shape) + (self.rotary_dim,)
        if is_empty(positions):
            nothing = ops.zeros(shape, ms.float32)
            return nothing, nothing
        if not per_axis:
            return self.rows(positions)
        flat = positions.reshape(-1)
        follows = ops.tile(self._follows, (1, flat.shape[0] // 3)).reshape(-1, 1, self.rotary_dim)
        if self._trained is None:
            cos, sin = self._look_up(self.cos, flat, follows), self._look_up(self.sin, flat, follows)
        else:
            cos, sin = self.rows(flat.reshape(-1, 1))
            cos, sin = cos * follows, sin * follows
        return _sum_of_axes(cos, shape), _sum_of_axes(sin, shape)

    def _look_up(self, table: Tensor, positions: Tensor, follows: Tensor) -> Tensor:
        """With one table as both cos and sin, the kernel turns a pair (1, 0) into two copies of its entry.

        So it does the lookup, and treats a position outside the table as it always does.
        """
        return rope(
            follows, table, table, positions, layout="THD", interleaved=self.interleaved, backend=self.backend
        )


def _sum_of_axes(rows: Tensor, shape: tuple[int, ...]) -> Tensor:
    time, height, width = ops.Split(0, 3)(rows)
    return ops.stop_gradient((time + height + width).reshape(shape))


def _axis_of_each_pair(given: Settings, pairs: int) -> np.ndarray:
    sections, pair = np.array(given.counts("sections", 3)), np.arange(pairs)
    if given.flag("interleaved_sections", False):  # the axes take turns, and time takes what is left
        return np.where(pair // 3 < sections[pair % 3], pair % 3, 0)
    if sections.sum() != pairs:
        raise given.error("sections", f"to add up to the {pairs} rotated pairs")
    return np.repeat(np.arange(3), sections)


def count_up(length: int) -> Tensor:
    """0, 1, ... length - 1, also where a graph learns the length only when it runs. Do not write into it."""
    return ops.range(0, length, 1, 2**31 - 1) if in_graph() else _counted_on_host(length)


@functools.lru_cache(maxsize=64)
def _counted_on_host(length: int) -> Tensor:
    """On an NPU, an eager `range` would take the slow aclop route in every layer."""
    return Tensor(np.arange(length, dtype=np.int64))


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


_check = AtCompileTime(
    "check_rotary_shape",
    lambda *args: _check_shape(
        args[0], args[1], args[2], args[3].shape if isinstance(args[3], Tensor) else None
    ),
    lambda *args: _check_shape(args[0]["value"], args[1]["value"], args[2]["value"], args[3]["shape"]),
)


def _check_positions(layout: str, has_sections: bool, shape: Any, dtype: Any) -> bool:
    """Whether positions has a leading axis for time, height and width."""
    if dtype not in (ms.int32, ms.int64):
        found = "is no tensor" if dtype is None else f"has dtype {str(dtype).lower()}"
        raise TypeError(
            f"RotaryEmbedding: positions {found}, but needs to be a mindspore.Tensor of int32 or int64"
        )
    rank, forms = (1, "[T]") if layout == "THD" else (2, "[S] or [B, S]")
    if -2 in shape or 1 <= len(shape) <= rank:
        return False
    if has_sections and len(shape) == rank + 1 and shape[0] in (3, -1):
        return True
    raise ValueError(
        f"RotaryEmbedding: positions has shape {list(shape)}, but needs {forms}; "
        "a layer with sections also takes a further leading axis of 3"
    )


_has_axes = AtCompileTime(
    "check_rotary_positions",
    lambda layout, has_sections, x: _check_positions(
        layout, has_sections, *((x.shape, x.dtype) if isinstance(x, Tensor) else (None, None))
    ),
    lambda layout, has_sections, x: _check_positions(
        layout["value"],
        has_sections["value"],
        x["shape"],
        x["dtype"].element_type() if isinstance(x["dtype"], ms.dtype.TensorType) else None,
    ),
)
