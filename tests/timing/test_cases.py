"""docs/figures/timing-cases.csv is what today's model gives, and `likely` rests on it.

The vendor's kernels are not in this repository. So the table also has the times of some probes, taken with the
same model. If those have moved, model every case again as docs/pipelines.md describes, and not only the probes.
"""

import csv
import statistics
from dataclasses import fields, replace
from pathlib import Path

import pytest

from ms_custom_ops.timing import native, trust
from ms_custom_ops.timing.model import Model
from ms_custom_ops.timing.native import Call, Tensor, Tuning

DOCS = Path(__file__).parents[2] / "docs"
with open(DOCS / "figures/timing-cases.csv") as file:
    ROWS = list(csv.DictReader(file))
MEASURED = [row for row in ROWS if row["use"] != "probe"]


def halves(*shape):
    return Tensor(shape, "float16")


# None is a kernel that is tuned, or leaves a choice to its plan. Each is a launch, its plan and the MiB of L2.
PROBES = {
    "short": (Call("add", [halves(8, 2048)] * 2, (0, 0)), Tuning(1, 128, 8), 192),
    "full L2": (Call("add", [halves(2048, 2048)] * 2, (0, 0)), Tuning(2, 8192, 48), 12),
    "ragged": (Call("add", [halves(1001)] * 2, (0, 0)), Tuning(1, 512, 1), 192),
    "L2 bypass": (Call("add", [halves(2048, 2048)] * 2, (1, 0)), Tuning(2, 8192, 48), 192),
    "small copies": (Call("copy_probe", [halves(64, 1000)], (1, 64, 1, 1)), Tuning(cores=2), 192),
    "hits on a core": (Call("copy_probe", [halves(64, 1024)], (64, 1024, 1, 4)), Tuning(cores=1), 192),
    "hits on all": (Call("copy_probe", [halves(3072, 1024)], (64, 1024, 1, 4)), Tuning(cores=48), 192),
    "banks": (Call("bank_probe", [halves(1, 1)], (0, 0x10000, 0x14100, 1, 8)), Tuning(cores=1), 192),
    "table": (Call("scalar_probe", [halves(512, 32)], (2, 0)), Tuning(cores=4), 192),
    "waits": (Call("scalar_probe", [halves(600, 32)], (2, 1)), Tuning(cores=1), 192),
    "costs": (Call("vector_probe", [halves(1, 1)]), Tuning(cores=2), 192),
    "cube": (Call("matmul_probe", [halves(512, 512)] * 2, (512, 512, 1, 128, 256, 1, 1, 1)), Tuning(), 192),
}


def times_of_probes():
    soc = native.find_soc("Ascend910B2")
    return {
        name: soc.microseconds(native.schedule(call, replace(soc, l2_mebibytes=l2), tuning)["cycles"])
        for name, (call, tuning, l2) in PROBES.items()
    }


def stored():
    times = {row["case"]: float(row["modelled us"]) for row in ROWS if row["use"] == "probe"}
    return pytest.approx(times, abs=1e-4)


def test_the_table_was_made_with_this_model():
    assert times_of_probes() == stored()


@pytest.mark.parametrize("constant", [field.name for field in fields(Model)])
def test_the_probes_notice_each_constant(constant, monkeypatch):
    changed = replace(Model(), **{constant: 0.95 * getattr(Model(), constant)})
    monkeypatch.setattr(native, "Model", lambda: changed)
    assert times_of_probes() != stored()


@pytest.mark.parametrize("band", trust.BANDS, ids=str)
def test_a_likely_range_is_that_of_enough_measured_launches(band):
    cases = [
        row
        for row in MEASURED
        if not row["scattered"] and trust.band_of(float(row["modelled us"]), int(row["cores"])) == band
    ]
    assert len(cases) >= 10
    assert len({case["operator"] for case in cases}) >= 2
    ratios = [float(case["measured us"]) / float(case["modelled us"]) for case in cases]
    assert 0 <= min(ratios) - band.least < 0.01
    assert 0 <= band.most - max(ratios) < 0.01


@pytest.mark.parametrize("operator", sorted({row["operator"] for row in MEASURED}))
def test_the_manual_gives_the_errors_of_the_table(operator):
    cases = [row for row in MEASURED if row["operator"] == operator]
    errors = [float(case["modelled us"]) / float(case["measured us"]) - 1 for case in cases]
    median, extremes = statistics.median(map(abs, errors)), f"{min(errors):+.0%} to {max(errors):+.0%}"
    line = f"| `{operator}` | {cases[0]['use']} | {len(cases)} | {median:.0%} | {extremes} |"
    assert line in (DOCS / "pipelines.md").read_text()
