"""Running a sample as a user does."""

import runpy
import sys
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(sample, *args):
        monkeypatch.syspath_prepend(SAMPLES)
        monkeypatch.setattr(sys, "argv", [sample, *args])
        runpy.run_path(str(SAMPLES / sample), run_name="__main__")
        return capsys.readouterr().out

    return run
