"""RoPE's frequencies under each scaling type, in float64. The types and keys are those of transformers."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..settings import Settings

ORIGINAL = "original_max_position_embeddings"


@dataclass(frozen=True)
class Frequencies:
    """Radians per position for each pair of channels, and the factor on cos and sin."""

    values: np.ndarray
    amplitude: float = 1.0
    # Two types change their frequencies in a call that reaches past `trained` positions:
    trained: int | None = None
    long_values: np.ndarray | None = None  # longrope has a second set
    growth: float = 0.0  # dynamic raises the base with the length, by this factor


@dataclass(frozen=True)
class _Unscaled:
    values: np.ndarray
    base: float
    max_positions: int


def frequencies(rotary_dim: int, base: float, max_positions: int, scaling: Mapping[str, Any]) -> Frequencies:
    kind = scaling_type(scaling)
    keys = Settings(scaling, f"RoPE scaling '{kind}'")
    if kind == "yarn" and "factor" not in scaling:  # here, and only here, null means something
        keys.get("factor")
    values = base ** (-np.arange(0, rotary_dim, 2) / rotary_dim)
    rule = _TYPES[kind](_Unscaled(values, base, max_positions), keys)
    used = keys.read | {"rope_type", "type", "rope_theta"}
    if unused := [key for key in scaling if key in keys and key not in used]:
        warnings.warn(f"{keys.source} does not use {', '.join(unused)}", stacklevel=3)
    return rule


def scaling_type(scaling: Mapping[str, Any]) -> str:
    keys = Settings(scaling, "RoPE scaling")
    key = "type" if "type" in keys and "rope_type" not in keys else "rope_type"
    kind = keys.name(key, "default")
    if kind not in _TYPES or (key not in keys and "factor" in keys):
        raise keys.error(key, f"one of: {', '.join(_TYPES)}")
    return kind


def base_powers(pairs: int) -> np.ndarray:
    """Multiplying the base by r^(R / (R - 2)) multiplies the frequencies by these powers of r."""
    return np.linspace(0, -1, pairs)


def _default(plain: _Unscaled, _keys: Settings) -> Frequencies:
    return Frequencies(plain.values)


def _linear(plain: _Unscaled, keys: Settings) -> Frequencies:
    return Frequencies(plain.values / keys.number("factor"))


def _dynamic(plain: _Unscaled, keys: Settings) -> Frequencies:
    return Frequencies(plain.values, trained=plain.max_positions, growth=keys.number("factor"))


def _ntk_alpha(plain: _Unscaled, keys: Settings) -> Frequencies:
    return Frequencies(plain.values * keys.number("alpha") ** base_powers(len(plain.values)))


def _llama3(plain: _Unscaled, keys: Settings) -> Frequencies:
    low, high = keys.number("low_freq_factor"), keys.number("high_freq_factor")
    if high < low:
        raise keys.error("high_freq_factor", f"to be at least low_freq_factor, {low}")
    turns = keys.count(ORIGINAL, plain.max_positions) * plain.values / (2 * math.pi)
    kept = np.clip((turns - low) / (high - low), 0, 1) if high > low else turns > low
    return Frequencies(plain.values * (kept + (1 - kept) / keys.number("factor")))


def _yarn(plain: _Unscaled, keys: Settings) -> Frequencies:
    trained, pairs = keys.count(ORIGINAL, plain.max_positions), len(plain.values)
    factor = keys.number("factor", plain.max_positions / trained)

    def pair_that_turns(times: float) -> float:
        return pairs * math.log(trained / (2 * math.pi * times)) / math.log(plain.base)

    def magnitude(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    first, last = pair_that_turns(keys.number("beta_fast", 32)), pair_that_turns(keys.number("beta_slow", 1))
    if keys.flag("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    slowed = np.clip((np.arange(pairs) - first) / (last - first or 0.001), 0, 1)
    above, below = (keys.number(key, 0, or_zero=True) for key in ("mscale", "mscale_all_dim"))
    amplitude = magnitude(above) / magnitude(below) if above and below else magnitude(1)
    return Frequencies(
        plain.values * (1 - slowed + slowed / factor), keys.number("attention_factor", amplitude)
    )


def _longrope(plain: _Unscaled, keys: Settings) -> Frequencies:
    trained = keys.count(ORIGINAL, plain.max_positions, least=2)
    factor = keys.number("factor", plain.max_positions / trained)
    short, long = (plain.values / keys.numbers(f"{x}_factor", len(plain.values)) for x in ("short", "long"))
    amplitude = math.sqrt(1 + math.log(max(factor, 1)) / math.log(trained))
    return Frequencies(short, keys.number("attention_factor", amplitude), trained, long)


def _proportional(plain: _Unscaled, keys: Settings) -> Frequencies:
    turning = int(keys.number("partial_rotary_factor", 1) * len(plain.values))
    return Frequencies(plain.values * (np.arange(len(plain.values)) < turning) / keys.number("factor", 1))


_TYPES: dict[str, Callable[[_Unscaled, Settings], Frequencies]] = {
    "default": _default,
    "linear": _linear,
    "dynamic": _dynamic,
    "yarn": _yarn,
    "llama3": _llama3,
    "longrope": _longrope,
    "proportional": _proportional,
    "ntk_alpha": _ntk_alpha,
}
