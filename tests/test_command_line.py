"""info, selftest and bench."""

import json
import os

import pytest

from ms_custom_ops.bench import targets
from ms_custom_ops.bench.cases import Case
from ms_custom_ops.bench.timing import Timing
from ms_custom_ops.cli import main
from ms_custom_ops.verify import calls, float64, selftest


def test_info(capsys):
    assert main(["info"]) == 0
    text = capsys.readouterr().out
    assert all(word in text for word in ("mindspore", "isa", "threads", "emulator", "build-ascend"))


def test_selftest_passes_and_leaves_no_files(capsys):
    assert main(["selftest", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["backend"] == "cpu" and len(report["checks"]) == 54 and not os.listdir()


def test_selftest_fails_on_a_small_error(monkeypatch, capsys):
    true = float64.rms_norm
    monkeypatch.setattr(selftest, "sample_calls", lambda dtype: [calls.rms_norm_call([3, 8], "float32")])
    monkeypatch.setattr(float64, "rms_norm", lambda x, weight, eps: true(x, weight * 1.00001, eps))
    assert main(["selftest"]) == 1
    assert "FAILED rms_norm" in capsys.readouterr().out


def test_bench_writes_a_table_json_and_a_plot(tmp_path, capsys):
    only = r"^(swiglu|rope)( packed)? 3-8B 1 float32|pynative"
    assert main(["bench", "--only", only, "--rounds", "1", "--no-torch", "--output", "out"]) == 0
    assert "| rope 3-8B 1 float32 fwd+bwd" in capsys.readouterr().out
    results = json.loads((tmp_path / "out/bench.json").read_text())
    assert [set(row["times"]) for row in results["rows"]] == [{"ours", "kernel", "stream", "unfused"}] * 6
    assert len(results["targets"]) == 2
    assert (tmp_path / "out/bench.png").read_bytes().startswith(b"\x89PNG")


def test_bench_times_a_block(capsys):
    assert main(["bench", "--only", "block", "--rounds", "1", "--no-torch", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert len(report["studies"]["block"]) == 4 and len(report["targets"]) == 2


def test_bench_names_each_row_that_misses_a_target():
    rows = {Case("swiglu"): {"ours": Timing(10, 0), "unfused": Timing(20, 0)}}
    studies = {"scaling": {"rope x1 ms": 1.0, "rope x10 ms": 12.0, "rope x1 MB": 1.0, "rope x10 MB": 10.0}}
    misses = [verdict.misses for verdict in targets.verdicts(rows, studies)]
    assert misses == [{"swiglu 7B 2048 float32 fwd": 2}, {}, {"rope x10 ms": 12}]


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["bench", "--only", "("], "not a regular expression"),
        (["bench", "--only", "gelu"], "matches no row"),
        (["bench", "--rounds", "0"], "at least 1"),
        (["selftest", "--backend", "ascend"], "needs an NPU"),
    ],
)
def test_errors_are_one_line(argv, message, capsys):
    assert main(argv) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
