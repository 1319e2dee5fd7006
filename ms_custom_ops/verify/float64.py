"""A float64 value with the error that a kernel may make, and the judge of a result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Array = np.ndarray

RELATIVE = 2e-6  # of the formula's largest term; for a sum along an axis, of the terms' total size
UNDERFLOW = 2.0**-126  # float32 intermediates below this may count as zero

# The unit in the last place that a result may add to its bound, the smallest normal number, the largest.
FORMATS = {
    "float32": (0.0, 2.0**-126, 2.0**128 - 2.0**104),
    "float16": (2.0**-10, 2.0**-14, 65504.0),
    "bfloat16": (2.0**-7, 2.0**-126, 2.0**128 - 2.0**120),
}


@dataclass(frozen=True)
class Expected:
    value: Array
    bound: Array  # before the result is rounded to 16 bits

    def excess(self, actual: Array) -> float:
        """The largest error as a share of its bound, so up to 1 is right.

        An infinite value needs that same infinity. NaN is where the formula defines none, as in inf - inf,
        and takes any result that is not finite.
        """
        if actual.shape != self.value.shape:
            return float("inf")
        with np.errstate(all="ignore"):
            allowed, largest = self.bound + UNDERFLOW, np.inf
            if actual.dtype.name in FORMATS:
                unit, smallest, largest = FORMATS[actual.dtype.name]
                allowed = allowed + unit * 2.0 ** np.floor(np.log2(np.maximum(np.abs(self.value), smallest)))
            got = actual.astype(np.float64)
            overflowed = np.isinf(got) & (np.sign(got) * self.value + allowed > largest)
            share = np.where(overflowed, 0, np.abs(got - self.value) / allowed)
            matches = np.where(np.isnan(self.value), ~np.isfinite(got), got == self.value)
            share = np.where(np.isfinite(self.value), share, np.where(matches, 0, np.inf))
        return float(np.nan_to_num(share, nan=np.inf, posinf=np.inf).max(initial=0))


def widened(arrays: Sequence[Array]) -> list[Array]:
    return [x if x.dtype.kind == "i" else x.astype(np.float64) for x in arrays]


def terms(*parts: Array) -> Expected:
    """A sum of a few terms."""
    return Expected(np.asarray(sum(parts)), RELATIVE * np.max(np.abs(np.broadcast_arrays(*parts)), axis=0))
