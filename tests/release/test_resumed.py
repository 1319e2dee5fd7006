"""A fine-tuning run that an earlier release stopped, resumed by the current code."""

import functools

import numpy as np
import pytest
from safetensors.numpy import load_file

from ..samples.chat_model import TEMPLATE, byte_tokenizer
from .releases import SECOND, THIRD, upgrade

pytestmark = pytest.mark.release


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    @functools.cache
    def resumed(commit):
        folder = tmp_path_factory.mktemp("resumed")
        # Some answers start with a newline, which these releases merged with the prompt's last.
        byte_tokenizer(TEMPLATE.replace(":", "{{ '\\n' }}"), ["ĊĊ"]).save_pretrained(folder / "chat")
        return upgrade("resumed.py", commit, folder)

    return resumed


def test_a_run_that_has_ended_is_lengthened(resumed):
    before, after = (
        load_file(resumed(THIRD) / name / "model.safetensors") for name in ("store-full", "ended")
    )
    assert all((after[name] != before[name]).any() for name in before)


@pytest.mark.parametrize(
    ("commit", "run"),
    [(SECOND, "full"), (SECOND, "lora")]
    + [(THIRD, x) for x in ("full", "lora", "adapter", "merged", "merged-lora")],
)
def test_a_stopped_run_resumes_to_the_model_of_an_unbroken_one(resumed, commit, run):
    file = "adapter_model.safetensors" if run == "adapter" else "model.safetensors"
    unbroken, upgraded = (
        load_file(resumed(commit) / f"{action}-{run}" / file) for action in ("store", "open")
    )
    if run == "adapter":  # B starts at zero
        start = {name: x * ("lora_A" in name) for name, x in unbroken.items()}
    else:
        start = load_file(resumed(commit) / "chat" / file)
    assert upgraded.keys() == unbroken.keys()
    error, learnt = (
        np.linalg.norm([np.linalg.norm(other[name] - unbroken[name]) for name in unbroken])
        for other in (upgraded, start)
    )
    # Optimisers differ in where they add epsilon. Lost moments or a lost step count cost over ten times this.
    assert error < 5e-3 * learnt
