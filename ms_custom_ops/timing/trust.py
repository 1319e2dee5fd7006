"""How far a modelled time can be trusted, from the held-out cases in docs/figures/timing-cases.csv."""

from typing import NamedTuple


class Band(NamedTuple):
    """The extremes of measured over modelled time, for modelled times from `from_us` up to the next band."""

    from_us: int
    least: float
    most: float


BANDS = (Band(6, 0.78, 1.29), Band(25, 0.90, 1.36), Band(100, 0.85, 1.32))


def band_of(time_us: float) -> Band | None:
    return next((band for band in reversed(BANDS) if band.from_us <= time_us), None)
