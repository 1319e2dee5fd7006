"""info, selftest and bench."""

import json
import os

import pytest

from ms_custom_ops import specs
from ms_custom_ops.bench import report
from ms_custom_ops.bench.timing import Timing
from ms_custom_ops.cli import main
from ms_custom_ops.specs.rms_norm import rms_norm_call
from ms_custom_ops.verify import selftest


def test_info(capsys):
    assert main(["info"]) == 0
    text = capsys.readouterr().out
    assert all(word in text for word in ("mindspore", "isa", "threads", "emulator", "build-ascend"))


def test_selftest_passes_and_leaves_no_files(monkeypatch, capsys):
    """On two of its calls. test_install.py runs them all."""
    every = selftest.sample_calls
    monkeypatch.setattr(selftest, "sample_calls", lambda dtype: every(dtype)[-2:])
    assert main(["selftest", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert results["backend"] == "cpu" and not os.listdir()
    assert len(results["checks"]) == 12 and len(every("float32")) >= 9


def test_selftest_fails_on_a_small_error(monkeypatch, capsys):
    true = specs.kernels()["rms_norm"].formula
    monkeypatch.setattr(selftest, "sample_calls", lambda dtype: [rms_norm_call([3, 8], "float32")])
    wrong = specs.Kernel(lambda x, weight, eps: true(x, weight * 1.00001, eps))
    monkeypatch.setitem(specs.families()["rms_norm"].kernels, "rms_norm", wrong)
    assert main(["selftest"]) == 1
    assert "FAILED rms_norm" in capsys.readouterr().out


def test_bench_writes_a_table_json_and_a_plot(tmp_path, capsys):
    only = r"^(swiglu|rope)( packed)? 3-8B 1 float32|pynative"
    assert main(["bench", "--only", only, "--rounds", "1", "--no-torch", "--output", "out"]) == 0
    printed = capsys.readouterr().out
    assert "| rope 3-8B 1 float32 fwd+bwd" in printed and "of unfused" in printed and "Needed" not in printed
    results = json.loads((tmp_path / "out/bench.json").read_text())
    assert [set(row["times"]) for row in results["rows"]] == [{"ours", "kernel", "stream", "unfused"}] * 6
    assert len(results["targets"]) == 1 and set(results["studies"]["pynative"]) == {
        "rope ours",
        "swiglu ours",
    }
    assert (tmp_path / "out/bench.png").read_bytes().startswith(b"\x89PNG")


def test_bench_times_a_block(capsys):
    assert main(["bench", "--only", "block", "--rounds", "1", "--no-torch", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert len(results["studies"]["block"]) == 4 and len(results["targets"]) == 2


def test_bench_times_pytorch(capsys):
    pytest.importorskip("torch")
    assert main(["bench", "--only", "^linear_swiglu 7B 1 ", "--rounds", "1", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["rows"]
    assert set(row["times"]) == {"ours", "kernel", "unfused", "blas", "torch"}


def test_bench_lists_rows_and_studies(capsys):
    assert main(["bench", "--list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert {"swiglu 7B 2048 float32 fwd+bwd  (default)", "rope THD 3-8B 1 float32 fwd", "busy_core"} <= set(
        lines
    )
    assert len({line.removesuffix("  (default)") for line in lines}) == len(lines)


def test_bench_compares_with_the_fastest_peer_and_keeps_targets_in_its_json():
    (row,) = [row for row in specs.rows() if str(row) == "swiglu 7B 2048 float32 fwd"]
    times = {"ours": 10, "stream": 1, "unfused": 20, "torch": 5}
    rows = {row: {name: Timing(ms, 0) for name, ms in times.items()}}
    figures = {"scaling": {"rope x1 ms": 1.0, "rope x10 ms": 12.0, "rope x1 MB": 1.0, "rope x10 MB": 10.0}}
    results = report.as_json({}, rows, figures)
    assert (results["rows"][0]["fastest_peer"], results["rows"][0]["speed"]) == ("torch", 0.5)
    assert sorted(
        (list(each["ratios"].values()), each["needed"], each["met"]) for each in results["targets"]
    ) == [
        ([0.1], 0.85, False),
        ([2], 1, True),
        ([2], 3, False),
        ([12, 10], 11, False),
    ]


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
