"""`ms-custom-ops profile`, and the Add sample."""

import argparse
import json
import runpy
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from ms_custom_ops.backends import library
from ms_custom_ops.timing import command
from ms_custom_ops.timing.workloads import OPERATORS

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(capsys):
    def profile(line):
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        assert command.run(parser.parse_args(line.split())) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in line else printed

    return profile


def test_every_operator_can_be_profiled():
    assert {name for name, s in library.load("cpu").schemas.items() if "emulator" in s.backends} <= set(
        OPERATORS
    )


@pytest.mark.parametrize("operator", OPERATORS)
def test_no_operator_beats_its_bound(run, operator):
    line = f"{operator} {OPERATORS[operator].example} --json"
    report = run(line)
    assert report["modelled"] is True
    assert 0 < report["bound_us"] < report["time_us"]
    assert all(0 <= share <= 1 for share in report["utilisation"].values())
    assert (report["utilisation"]["cube"] > 0) == OPERATORS[operator].cube

    plan = run(f"{line} --buffers 1 --cores 2")["plans"][0]
    assert (plan["buffers"], plan["cores"]) == (1, 2)


def test_the_report(run):
    printed = run("swiglu --shape 1,2048,11008 --dtype float16 --soc Ascend910B3 --tile 4096")
    assert "not measured on an NPU" in printed
    assert "cores 40, buffers 2, tile 4096" in printed
    # Two inputs of 45,088,768 bytes at 16 bytes per cycle, on 40 cores at 1800 MHz.
    assert "78.28 us for the unavoidable bytes" in printed
    assert "bottleneck  memory bandwidth" in printed


def test_the_report_says_how_far_to_trust_it(run):
    report = run("swiglu --shape 512,11008 --cores 48 --json")
    least, most = report["likely_us"]
    assert least < report["time_us"] < most
    assert f"likely      {least:.1f} to {most:.1f} us" in run("swiglu --shape 512,11008 --cores 48")
    for unlike in ("--shape 1,1024", "--shape 512,11008 --cores 2", "--shape 65536,11008"):
        assert "likely      unknown: too few measured launches" in run(f"swiglu {unlike}")
    assert "likely      unknown: the cube" in run("linear_swiglu --shape 16,4096 --features 1024")
    assert "likely      unknown: no measured launch is from a chip like the Ascend910B4" in run(
        "swiglu --shape 512,11008 --soc Ascend910B4"
    )


def test_a_sweep_varies_what_is_not_given(run):
    sweep = run("swiglu --shape 4,11008 --cores 4 --sweep --json")["sweep"]
    assert [entry["time_us"] for entry in sweep] == sorted(entry["time_us"] for entry in sweep)
    assert {entry["plans"][0]["buffers"] for entry in sweep} == {1, 2}
    assert len({entry["plans"][0]["tile"] for entry in sweep}) > 10
    assert {entry["plans"][0]["cores"] for entry in sweep} == {4}


def test_plot_and_trace(run, tmp_path):
    pytest.importorskip("matplotlib")
    run(f"rope_qk --shape 1,64,32,128 --plot {tmp_path}/a.svg --trace {tmp_path}/a.json")
    assert "modelled" in (tmp_path / "a.svg").read_text()
    events = json.loads((tmp_path / "a.json").read_text())["traceEvents"]
    assert {"name": "core 0 (modelled)"} in [event["args"] for event in events]
    slices = sorted((event["tid"], event["ts"], event["dur"]) for event in events if event["ph"] == "X")
    assert len(slices) > 40
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] + 1e-9 for a, b in pairwise(slices))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "add --shape 8192,8192 --tile 32768",
            "32768 elements .* needs 393216 bytes of UB, but a core has 196352",
        ),
        ("swiglu --shape 64,11008 --tile 16384", r"16384 elements .* needs \d+ bytes of UB"),
        ("rope --shape 1,64,32,128 --tile 100000", r"100000 elements .* needs \d+ bytes of UB"),
        ("swiglu --shape 8 --cores 49 --soc Ascend910B1", "Ascend910B1 has 48 vector cores"),
        ("swiglu --shape 8 --soc H100", "'H100'.*Ascend910B4"),
        ("swiglu --shape 8 --interleaved", "--interleaved does not apply to swiglu"),
        ("swiglu --shape 1000000,1000000", "too large to trace"),
        ("swiglu_packed --shape 4,7", "an even last axis"),
        ("rope --shape 4,128", "layout BSHD has 4 axes"),
        ("linear_swiglu --shape 4,128", "needs --features"),
        ("add --shape 8 --dtype bfloat16", "needs float16"),
    ],
)
def test_bad_requests_are_refused(run, line, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        run(line)


def test_the_add_walkthrough(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["walkthrough.py"])
    runpy.run_path(str(ROOT / "samples" / "add" / "walkthrough.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "modelled" in printed
    assert printed.count("vector busy") == 6
