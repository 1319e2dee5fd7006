"""The timing model on a user's kernel, from Python and from the command line."""

import json
import subprocess
import sys

import numpy as np
import pytest

from ms_custom_ops import cli
from ms_custom_ops.ascendc import Placeholder, load
from ms_custom_ops.timing.model import Model

from . import kernels
from .kernels import SCALE, Options

ROWS = Placeholder((8, 64), np.float32)


def test_one_tile_takes_the_sum_of_its_stages(scale):
    x, y, m = np.ones(64, np.float32), np.zeros(64, np.float32), Model()
    result = scale.profile(1, x, y, 2, 0, Options(), soc="Ascend910B4")
    stages = 2 * m.shortest_copy + m.read_latency + 2 * (m.vector_start + 1) + m.write_latency
    fetches = 2 * m.first_fetch  # InitBuffer and the first copy; the load hides the others
    assert result.time_us * 1500 == pytest.approx(m.launch + fetches + stages, abs=4 * m.issue)
    assert result.bound_us * 1500 == pytest.approx(512 / (40 * m.mixed_rate))
    assert [step.name for step in result.timeline] == ["DataCopy", "Muls", "Adds", "DataCopy"]
    assert not y.any()


def test_data_steers_the_kernel_and_rules_hold(scale):
    x = np.full(64, 5, np.float32)
    steps = scale.profile(1, x, x, 1, 0, Options(kernels.REPEATS_BY_DATA)).timeline
    assert [step.name for step in steps].count("Muls") == 5
    with pytest.raises(RuntimeError, match=r"\[sync\]"):
        scale.profile(1, x, x, 1, 0, Options(kernels.NO_BARRIER))


def test_placeholders_give_the_same_time(scale):
    x, y = np.ones((2, 8, 64), np.float32)
    assert scale.profile(8, ROWS, ROWS, 2, 0, Options()) == scale.profile(8, x, y, 2, 0, Options())


def test_the_report_says_when_placeholders_may_have_changed_the_time(scale):
    x, steered = np.full((8, 64), 5, np.float32), Options(kernels.REPEATS_BY_DATA)
    real, blind = (scale.profile(8, x, y, 1, 0, steered) for y in (x.copy(), ROWS))
    assert blind.time_us < real.time_us
    assert (real.blind, blind.blind, blind.likely_us) == (False, True, None)
    assert "placeholders may have changed the time" in str(blind)


@pytest.mark.parametrize("read", [kernels.READS_BACK, kernels.READS_REGISTER])
def test_placeholders_also_hide_stored_results_and_registers(scale, read):
    y = np.zeros((8, 64), np.float32)
    assert scale.profile(8, ROWS, y, 1, 0, Options(read)).blind
    assert not scale.profile(8, ROWS, y, 1, 0, Options()).blind


def test_short_rows_with_gaps_have_no_likely_range(cache):
    kernel, rows = load(SCALE, "scale<16384>"), Placeholder((32, 16384), np.float32)
    assert kernel.profile(8, rows, rows, 1, 0, Options()).likely_us
    scattered = kernel.profile(8, rows, rows, 1, 0, Options(kernels.SCATTERS))
    assert scattered.likely_us is None
    assert "unknown: short rows are written with gaps" in str(scattered)


def test_the_report_names_guessed_costs(scale):
    assert "guessed" not in str(scale.profile(8, ROWS, ROWS, 2, 0, Options()))
    assert "guessed     the cost of ReduceSum," in str(
        scale.profile(8, ROWS, ROWS, 2, 0, Options(kernels.SUMS))
    )


@pytest.fixture
def command(scale, capsys):
    def run(line):
        status = cli.main(["profile", str(SCALE), "--entry", "scale<64>", *line.split()])
        return status, "".join(capsys.readouterr())

    return run


def test_the_command(scale, command, tmp_path):
    np.save(tmp_path / "x.npy", np.full((8, 64), 3, np.float32))
    x = np.load(tmp_path / "x.npy")
    args = f"{tmp_path}/x.npy {tmp_path}/x.npy -1.5 2 struct:int32={kernels.REPEATS_BY_DATA},float32=0.5"
    status, printed = command(f"--cores 8 --json --trace {tmp_path}/t.json --args {args}")
    want = scale.profile(8, x, x.copy(), -1.5, 2, Options(kernels.REPEATS_BY_DATA, 0.5))
    assert (status, json.loads(printed)["time_us"]) == (0, want.time_us)
    assert kernels.site_of("Muls(") in (tmp_path / "t.json").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--args 1", "needs --cores"),
        ("--cores 1 --shape 8", "--shape does not apply"),
        ("--cores 1 --args float32:x", "cannot read 'float32:x'"),
        ("--cores 1 --args struct:uint8=256", "uint8 cannot hold 256"),
        ("--cores 1 --args float32:64", "takes 5 arguments"),
    ],
)
def test_bad_commands(command, line, message):
    status, printed = command(line)
    assert status == 1
    assert message in printed


def test_a_launch_needs_no_mindspore(scale):
    code = (
        "import sys, numpy as np; from ms_custom_ops import ascendc; x = np.ones(64, 'f');"
        f"ascendc.load({str(SCALE)!r}, 'scale<64>').profile(1, x, x, 1, 0, bytes(8));"
        "print('mindspore' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
