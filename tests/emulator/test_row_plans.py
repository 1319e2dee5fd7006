"""Properties of the RMSNorm, swiglu_quant and linear_swiglu plans, seen by tracing as in test_plans.py."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ms_custom_ops import specs
from ms_custom_ops.timing.figures import cases
from ms_custom_ops.timing.native import Call, Tensor, Tuning, schedule

from .test_plans import SOCS, dtypes, many, socs, tunings
from .test_row_kernels import ACTIVATIONS


def row_call(name, rows, width, dtype="bfloat16", weight_dtype="float32", attr=1):
    return Call(
        name, [*[Tensor((rows, width), dtype)] * ACTIVATIONS[name], Tensor((width,), weight_dtype)], [attr]
    )


def linear_call(rows, hidden, features, dtype="float16"):
    weight, bias = Tensor((features, hidden), dtype), Tensor((features,), dtype)
    return Call("linear_swiglu", [Tensor((rows, hidden), dtype), weight, weight, bias, bias], [True, True])


def total(report, key):
    return sum(core[key] for core in report["cores"])


@st.composite
def row_calls(draw):
    width = draw(st.integers(1, 200) | st.integers(1, 15_000) | st.integers(1, 70_000))
    rows = draw(st.integers(1, 2_000_000 // max(width, 200)))
    dtype = draw(dtypes)
    weight_dtype = draw(st.sampled_from([dtype, "float32"]))
    return row_call(
        draw(st.sampled_from(list(ACTIVATIONS))), rows, width, dtype, weight_dtype, draw(st.integers(0, 1))
    )


@settings(many, max_examples=300)
@given(row_calls(), socs, tunings)
def test_row_plans_cover_balance_and_fit(call, soc, tuning):
    report = schedule(call, soc, tuning)
    plan, cores = report["plan"], len(report["cores"])
    rows, width = call.inputs[0].shape
    written = sum(y.bytes for y in call.outputs())
    sums = bool(specs.kernels()[call.operator].summed)
    if sums:  # each core's sums after every 32 bands, and three blocks for each row in chunks
        bands = -(-rows // plan["tile_rows"])
        runs = sum(-(-len(range(core, bands, cores)) // 32) for core in range(cores))
        written += 4 * runs * width + (96 * rows if plan["chunks"] > 1 else 0)
    assert total(report, "written_bytes") == written
    assert report["ub_bytes"] <= soc.ub_bytes
    assert cores <= min(soc.vector_cores, rows)
    # Loads differ by one band, and dweight's strips, at the most.
    band = plan["tile_rows"] * sum(y.bytes for y in call.outputs()[: 2 - sums]) // rows
    loads = [core["written_bytes"] for core in report["cores"]]
    assert max(loads) - min(loads) <= band + (96 + 8 * width if sums else 0)


@many
@given(st.integers(1, 700), st.integers(1, 70_000), st.integers(1, 4000), dtypes, socs, tunings)
def test_linear_plans_cover_balance_and_fit(rows, hidden, features, dtype, soc, tuning):
    call = linear_call(rows, min(hidden, 20_000_000 // (rows + features)), features, dtype)
    report = schedule(call, soc, tuning)
    plan, (y,) = report["plan"], call.outputs()
    assert total(report, "written_bytes") == y.bytes + 2 * 4 * rows * features  # gate and up pass through
    assert report["ub_bytes"] <= soc.ub_bytes - 1024
    assert len(report["cores"]) <= soc.vector_cores
    loads = [core["written_bytes"] for core in report["cores"]]
    assert all(first + second > 0 for first, second in zip(loads[::2], loads[1::2], strict=True))
    assert max(loads) <= -(-plan["tiles"] // len(loads)) * plan["tile_rows"] * plan["tile_columns"] * 12


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_llama_rows_are_read_once_by_every_core(name):
    call = row_call(name, 2048, cases("LLaMA-7B")[name].shape[-1], attr=0)
    report = schedule(call, SOCS[0], Tuning())
    assert (report["plan"]["chunks"], len(report["cores"])) == (1, 48)


def test_quant_keeps_the_rows_of_a_70b_model_in_ub():
    call = row_call("swiglu_quant", 4, 28672, attr=0)
    assert total(schedule(call, SOCS[0], Tuning()), "read_bytes") == 2 * call.inputs[0].bytes


def test_a_decode_step_uses_every_cube():
    report = schedule(linear_call(1, 4096, 11008), SOCS[0], Tuning())
    assert sum(core["written_bytes"] > 0 for core in report["cores"][::2]) == 24


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rms_norm", "rms_norm_grad", "swiglu_quant"])
def test_offsets_do_not_wrap_at_32_bits(name):
    call = row_call(name, 378_000, 5696, "float16")  # over 2^31 elements
    assert total(schedule(call, SOCS[0], Tuning()), "written_bytes") >= call.outputs()[0].bytes > 2**31
