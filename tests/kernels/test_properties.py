"""Seeded random launches against float64: shapes, layouts, dtypes, tails, misalignment and chips."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ms_custom_ops import specs
from ms_custom_ops.backends import library

from .engines import ENGINES, SOCS

FAMILIES = {name: spec for name, spec in specs.families().items() if spec.kernels}


def test_every_kernel_has_a_formula():
    assert set(library.load("cpu").schemas) == set(specs.kernels())


@pytest.mark.parametrize(
    ("family", "engine"),
    [(name, e) for name, spec in FAMILIES.items() for e in ENGINES if any(map(e.has, spec.kernels))],
    ids=str,
)
def test_random_launches(family, engine):
    spec, launched = FAMILIES[family], set()

    @settings(
        max_examples=max(60, 30 * len(spec.kernels)),
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(), st.integers(0, 17), st.sampled_from(SOCS), st.integers(1, 3))
    def launch(random, shift, soc, threads):
        varied = engine.but(shift=shift, soc=soc, threads=threads)
        for each in varied.launches(spec.random(random)):
            varied.check(*each)
            launched.add(each.kernel)

    launch()
    assert launched == set(filter(engine.has, spec.kernels))
