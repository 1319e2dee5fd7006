"""Launches large enough for threads, many cores and streamed outputs."""

import numpy as np
import pytest

from ms_custom_ops.verify import calls

from .engines import CPU_ENGINES, ENGINES, SOCS, Engine

# Each is made for a number of rows.
CALLS = {
    "swiglu": lambda n, d: calls.swiglu_call([n, 4099], d),
    "packed": lambda n, d: calls.swiglu_packed_call([n, 4099], d),
    "packed_interleaved": lambda n, d: calls.swiglu_packed_call([n, 4099], d, interleaved=True),
    "rope": lambda n, d: calls.rope_call(1, n, [32, 8], 128, d, layout="THD"),
    "rope_odd": lambda n, d: calls.rope_call(n, 31, [9], 21, d, layout="BHSD", rotary_dim=10, positions="S"),
    "rms_norm": lambda n, d: calls.rms_norm_call([n, 6001], d),
    "add_rms_norm": lambda n, d: calls.rms_norm_call([n, 4099], d, residual=True),
    "swiglu_quant": lambda n, d: calls.swiglu_quant_call([n, 4099], d),
    "linear_swiglu": lambda n, d: calls.linear_swiglu_call([n, 530], 400, d),
}


def launches(call):
    forward = (call.name, call.kernel_inputs, call.attrs)
    return (
        [forward]
        if call.name in ("swiglu_quant", "linear_swiglu")
        else [forward, call.gradient_launch(call.douts())]
    )


def bits(arrays):
    return [x.tobytes() for x in arrays]


@pytest.mark.parametrize("engine", CPU_ENGINES[-2:], ids=str)
@pytest.mark.parametrize("name", [name for name in CALLS if name not in ("swiglu_quant", "linear_swiglu")])
def test_streamed_outputs(engine, name):
    """Over 16 MB of traffic, at which outputs are written around the cache."""
    rows, dtype = (420, "float32") if engine is CPU_ENGINES[-1] else (840, "float16")
    engine.but(shift=3).check_both_ways(CALLS[name](rows, dtype))


@pytest.mark.parametrize("name", CALLS)
def test_cpu_results_do_not_depend_on_threads_or_other_callers(name):
    for launch in launches(CALLS[name](100, "float32")):
        alone = bits(Engine("cpu", threads=1).check(*launch))
        assert bits(Engine("cpu", threads=2, shift=1).run(*launch)) == alone
        assert bits(Engine("cpu", threads=7, callers=4).run(*launch)) == alone


@pytest.mark.parametrize("name", [name for name in CALLS if name != "linear_swiglu"])
def test_emulator_results_do_not_depend_on_cores_or_other_callers(name):
    for launch in launches(CALLS[name](50, "float32")):
        rowwise = 1 if "rms_norm_grad" in launch[0] else None  # dweight is summed over the cores
        many, few = Engine("emulator", soc=SOCS[0]), Engine("emulator", soc=SOCS[3], callers=2)
        assert bits(many.check(*launch)[:rowwise]) == bits(few.run(*launch)[:rowwise])


@pytest.mark.parametrize("engine", ENGINES, ids=str)
@pytest.mark.parametrize("name", [name for name in CALLS if name != "linear_swiglu"])
def test_a_row_does_not_depend_on_the_other_rows(engine, name):
    rows = 13
    for operator, inputs, attrs in launches(CALLS[name](rows, "float32")):
        whole = engine.run(operator, inputs, attrs)
        last = engine.run(operator, [x[-1:] if len(x) == rows else x for x in inputs], attrs)
        for batched, alone in zip(whole, last, strict=True):
            if len(batched) == rows:
                np.testing.assert_array_equal(batched[-1:], alone)
