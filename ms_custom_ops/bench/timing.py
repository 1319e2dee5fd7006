"""Timing several contenders in turn, so that the machine's moods hit them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

TURN_SECONDS = 0.03
PAUSE_SECONDS = 0.015  # for the last contender's threads to stop spinning
ROUNDS, FEWEST_ROUNDS, PATIENCE_SECONDS = 7, 3, 5

Run = Callable[[], object]
Turn = Callable[[], list[float]]  # runs a contender for a while, and returns each call's seconds


@dataclass(frozen=True)
class Timing:
    ms: float  # the median
    spread: float  # the interquartile range, as a share of the median


def turn_of(run: Run) -> Turn:
    def turn() -> list[float]:
        times: list[float] = []
        while sum(times) < TURN_SECONDS or (len(times) < 3 and times[0] < 10 * TURN_SECONDS):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return times[1:] or times  # the first call finds the caches full of someone else's data

    return turn


def compare(turns: Mapping[str, Turn], rounds: int | None, usual: int = ROUNDS) -> dict[str, Timing]:
    """After a round that warms up and compiles, each contender's median over its turns' medians.

    Without `rounds` there are `usual` rounds, or fewer of slow ones.
    """
    for turn in turns.values():
        turn()
    medians: dict[str, list[float]] = {name: [] for name in turns}
    deadline = time.perf_counter() + PATIENCE_SECONDS
    for done in range(rounds or usual):
        if not rounds and done >= FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for name, turn in turns.items():
            time.sleep(PAUSE_SECONDS)
            medians[name].append(statistics.median(turn()))
    return {name: _summary(seconds) for name, seconds in medians.items()}


def _summary(seconds: list[float]) -> Timing:
    median = statistics.median(seconds)
    low, _, high = statistics.quantiles(seconds, method="inclusive") if len(seconds) > 1 else [median] * 3
    return Timing(median * 1e3, (high - low) / median)
