"""How far a modelled time can be trusted, from the measured launches in docs/figures/timing-cases.csv."""

from typing import NamedTuple

SLOWEST_MEGAHERTZ = 1800  # of a measured chip. The 910B4 is slower, and has other memory.
# The model charges a written row for its bytes. ScatterPaKvCache's rows of 32 bytes took about as long as 512
# bytes each. The measured launches are no guide where that would add more than this share of the time.
MOST_SCATTERED = 0.1


class Band(NamedTuple):
    """The extremes of measured over modelled time, among ten or more launches of two or more operators."""

    cores: range
    from_us: float  # modelled
    to_us: float
    least: float
    most: float


BANDS = (
    Band(range(4, 17), 2.4, 18, 0.89, 1.32),
    Band(range(32, 49), 9.5, 25, 0.82, 1.37),
    Band(range(32, 49), 25, 100, 0.60, 1.24),
    Band(range(32, 49), 100, 800, 0.67, 1.36),
)


def band_of(time_us: float, cores: int) -> Band | None:
    return next(
        (band for band in BANDS if cores in band.cores and band.from_us <= time_us < band.to_us), None
    )
