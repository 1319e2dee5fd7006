"""cos and sin for the scaling types whose frequencies follow the largest position in a call.

A float32 angle is off by 0.01 at position 100,000, and an NPU has next to no float64. So frequencies and
angles are int64 fixed point here, and float32 holds only what is small. No product overflows.
"""

import math

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..base import OwnPrecision
from .scaling import Frequencies, base_powers

_POSITIONS = 2**31  # at this magnitude and past it, a position makes its token NaN
_ONE = 2**30  # one radian in an angle; a frequency has twice as many bits after the point
_TURN, _TURN_FRACTION = int(math.tau * _ONE), math.tau * _ONE % 1
_DEGREE = 4
_PIECE = 1 / 128  # the most by which dynamic's ratio grows within a piece; its series is then good to 1e-14


class RotaryRows(OwnPrecision):
    """Maps positions to their rows of cos and sin. Each frequency is a piecewise polynomial of the largest."""

    def __init__(self, rule: Frequencies, interleaved: bool) -> None:
        super().__init__()
        self.amplitude, self.pair_axis = rule.amplitude, -1 if interleaved else -2
        self.width = 2 * len(rule.values)
        starts, centres, terms = _dynamic_pieces(rule) if rule.growth else _longrope_pieces(rule)
        terms[:, 0] -= math.tau * np.round(terms[:, 0] / math.tau)
        terms *= float(_ONE) ** 2
        whole = np.round(terms[:, :2])
        terms[:, :2] -= whole
        self.starts, self.centres = Tensor(starts, ms.int64), Tensor(centres, ms.int64)
        self.whole_terms, self.small_terms = Tensor(whole.astype(np.int64)), Tensor(np.float32(terms))
        self.one, self.turn = Tensor(_ONE, ms.int64), Tensor(_TURN, ms.int64)
        self.limit = Tensor(_POSITIONS, ms.int64)

    def construct(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        steps = ops.expand_dims(_whole(positions), -1)
        outside = ops.logical_or(steps >= self.limit, steps <= -self.limit)
        frequency = self._frequency(ops.ReduceMax()(steps, ()))
        coarse = _whole(_real(frequency) * (1 / _ONE))
        fine = _real(frequency - coarse * self.one) * (1 / _ONE)

        # Any number of turns will do that leaves a small angle, so float32 may estimate it.
        turns = _whole(_real(steps) * (_real(coarse) * (1 / _TURN)))
        angle = (
            steps * coarse - turns * self.turn + _whole(_real(steps) * fine - _real(turns) * _TURN_FRACTION)
        )
        near = _real(angle)
        rest = _real(angle - _whole(near)) * (1 / _ONE)
        near = ops.masked_fill(near * (1 / _ONE), outside, float("nan"))
        cos, sin = ops.cos(near), ops.sin(near)
        return self._row(cos - sin * rest, positions), self._row(sin + cos * rest, positions)

    def _frequency(self, largest: Tensor) -> Tensor:
        piece = ops.ReduceSum()(_whole(largest >= self.starts), ())
        offset = largest - ops.gather(self.centres, piece, 0)
        whole, small = ops.gather(self.whole_terms, piece, 0), ops.gather(self.small_terms, piece, 0)
        rest = small[_DEGREE]
        for power in range(_DEGREE - 1, -1, -1):
            rest = rest * _real(offset) + small[power]
        return whole[0] + whole[1] * offset + _whole(rest)

    def _row(self, per_pair: Tensor, positions: Tensor) -> Tensor:
        per_pair = ops.stop_gradient(per_pair * self.amplitude)
        shape = positions.shape + (self.width,)  # noqa: RUF005  (strict graph syntax has no *)
        return ops.stack((per_pair, per_pair), self.pair_axis).reshape(shape)


def _whole(x: Tensor) -> Tensor:
    return ops.cast(x, ms.int64)


def _real(x: Tensor) -> Tensor:
    return ops.cast(x, ms.float32)


# Each gives the largest position at which every piece but the first starts, the one about which each piece's
# polynomial is written, and the polynomials' terms as [piece, power, pair].
Pieces = tuple[np.ndarray, np.ndarray, np.ndarray]


def _longrope_pieces(rule: Frequencies) -> Pieces:
    terms = np.zeros((2, _DEGREE + 1, len(rule.values)))
    terms[0, 0], terms[1, 0] = rule.values, rule.long_values
    return np.array([rule.trained]), np.zeros(2, np.int64), terms


def _dynamic_pieces(rule: Frequencies) -> Pieces:
    """The frequencies are values * ratio^power, with ratio = 1 + excess / span, as binomial series."""
    assert rule.trained is not None
    span, powers = rule.trained / rule.growth, base_powers(len(rule.values))
    growths = np.arange(0, math.log1p(_POSITIONS / (span + 1)) + _PIECE, _PIECE)
    edges = np.unique(np.minimum(1 + (span + 1) * np.expm1(growths), _POSITIONS).astype(np.int64))
    excess = np.concatenate(([0], (edges[:-1] + edges[1:] - 1) // 2))[:, None]
    terms = [rule.values * (1 + excess / span) ** powers]
    for power in range(_DEGREE):
        terms.append(terms[-1] * (powers - power) / (power + 1) / (span + excess) * (excess > 0))
    return edges[:-1] + rule.trained - 1, excess[:, 0] + rule.trained - 1, np.stack(terms, 1)
