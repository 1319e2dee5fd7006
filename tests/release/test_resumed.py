"""A fine-tuning run that an earlier release stopped, resumed by the current code."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from ..samples.chat_model import byte_tokenizer
from .releases import SECOND, upgrade

pytestmark = pytest.mark.release


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resumed")
    byte_tokenizer().save_pretrained(folder / "chat")
    return upgrade("resumed.py", SECOND, folder)


@pytest.mark.parametrize("run", ["full", "lora"])
def test_a_stopped_run_resumes_to_the_model_of_an_unbroken_one(resumed, run):
    start, unbroken, upgraded = (
        load_file(resumed / name / "model.safetensors") for name in ("chat", f"store-{run}", f"open-{run}")
    )
    assert upgraded.keys() == unbroken.keys()
    error, learnt = (
        np.linalg.norm([np.linalg.norm(other[name] - unbroken[name]) for name in unbroken])
        for other in (upgraded, start)
    )
    # Optimisers differ in where they add epsilon. Lost moments or a lost step count cost over ten times this.
    assert error < 5e-3 * learnt
