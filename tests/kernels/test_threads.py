"""Launches large enough for threads, many cores and streamed outputs."""

import numpy as np
import pytest

from ms_custom_ops import specs

from .engines import CPU_ENGINES, ENGINES, SOCS

FAMILIES = specs.families().values()
LARGE = {label: make for spec in FAMILIES for label, make in spec.large.items()}


def bits(arrays):
    return [x.tobytes() for x in arrays]


def unsummed(launch, results):
    return [y for i, y in enumerate(results) if i not in specs.kernels()[launch.kernel].summed]


def on(engines):
    """Each label with each of these engines that has a kernel of its family."""
    pairs = [
        (label, engine)
        for spec in FAMILIES
        for label in spec.large
        for engine in engines
        if any(map(engine.has, spec.kernels))
    ]
    return pytest.mark.parametrize(("label", "engine"), pairs, ids=str)


@pytest.mark.parametrize("engine", CPU_ENGINES[-2:], ids=str)
@pytest.mark.parametrize("label", [label for spec in FAMILIES if spec.streams for label in spec.large])
def test_streamed_outputs(engine, label):
    """Over 16 MB of traffic, at which outputs are written around the cache."""
    dtype, rows = ("float32", 420) if engine is CPU_ENGINES[-1] else ("float16", 840)
    engine.but(shift=3).check_both_ways(LARGE[label](dtype, rows))


@on(CPU_ENGINES[-1:])
def test_cpu_results_do_not_depend_on_threads_or_other_callers(label, engine):
    for launch in engine.launches(LARGE[label]("float32", 100)):
        alone = bits(engine.but(threads=1).check(*launch))
        assert bits(engine.but(threads=2, shift=1).run(*launch)) == alone
        assert bits(engine.but(threads=7, callers=4).run(*launch)) == alone


@on(ENGINES[len(CPU_ENGINES) :])
def test_emulator_results_do_not_depend_on_cores_or_other_callers(label, engine):
    for launch in engine.launches(LARGE[label]("float32", 50)):
        many, few = engine.but(soc=SOCS[0]).check(*launch), engine.but(soc=SOCS[3], callers=2).run(*launch)
        assert bits(unsummed(launch, many)) == bits(unsummed(launch, few))


@on(ENGINES)
def test_a_row_does_not_depend_on_the_other_rows(label, engine):
    rows = 13
    for launch in engine.launches(LARGE[label]("float32", rows)):
        last = launch._replace(inputs=[x[-1:] if x.shape[:1] == (rows,) else x for x in launch.inputs])
        for batched, alone in zip(*(unsummed(x, engine.run(*x)) for x in (launch, last)), strict=True):
            if len(batched) == rows:
                np.testing.assert_array_equal(batched[-1:], alone)
