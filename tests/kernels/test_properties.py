"""Seeded random launches against float64: shapes, layouts, dtypes, tails, misalignment and chips."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ms_custom_ops.verify import calls

from .engines import ENGINES, SOCS

dtypes = st.sampled_from(calls.DTYPES)
widths = st.integers(0, 70) | st.sampled_from([127, 128, 129, 257, 1000, 4099, 20011])
shapes = st.tuples(st.integers(0, 3), st.integers(1, 9), widths)


@st.composite
def rope_calls(draw):
    dtype, layout = draw(dtypes), draw(st.sampled_from(["BSHD", "BHSD", "SBHD", "THD"]))
    head_dim = draw(st.integers(2, 70) | st.sampled_from([64, 128, 256, 1030]))
    like_x = layout.replace("H", "1").replace("D", "R")
    return calls.rope_call(
        draw(st.integers(1, 3)),
        draw(st.integers(0, 37)),
        draw(st.lists(st.integers(1, 9), min_size=1, max_size=2)),
        head_dim,
        dtype,
        layout=layout,
        interleaved=draw(st.booleans()),
        rotary_dim=2 * draw(st.just(head_dim // 2) | st.integers(1, head_dim // 2)),
        tables=draw(st.sampled_from(["SR", like_x] + ["BSR"] * (layout != "THD"))),
        positions=draw(st.sampled_from([None, "S"] + [None, "BS"] * (layout != "THD"))),
        table_dtype=draw(st.sampled_from(["float32", dtype])),
        position_dtype=draw(st.sampled_from(["int32", "int64"])),
    )


CALLS = {
    "swiglu": st.builds(calls.swiglu_call, shapes, dtypes),
    "swiglu_packed": st.builds(calls.swiglu_packed_call, shapes, dtypes, st.booleans()),
    "rope": rope_calls(),
    "rms_norm": st.builds(
        calls.rms_norm_call, shapes, dtypes, st.booleans(), st.sampled_from([None, "float32"])
    ),
    "swiglu_quant": dtypes.flatmap(
        lambda d: st.builds(
            calls.swiglu_quant_call, shapes, st.just(d), st.sampled_from([None, "float32", d])
        )
    ),
    "linear_swiglu": st.builds(
        calls.linear_swiglu_call,
        st.tuples(st.integers(0, 20) | st.sampled_from([65, 300]), st.integers(0, 40) | st.just(531)),
        st.integers(0, 40) | st.just(203),
        dtypes,
        st.tuples(st.booleans(), st.booleans()),
    ),
}


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("operator", CALLS)
@settings(
    max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(data=st.data(), shift=st.integers(0, 17), soc=st.sampled_from(SOCS), threads=st.integers(1, 3))
def test_random_launches(operator, engine, data, shift, soc, threads):
    engine.but(shift=shift, soc=soc, threads=threads).check_both_ways(data.draw(CALLS[operator]))
