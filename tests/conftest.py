"""Fixtures that several folders of tests share."""

import mindspore as ms
import pytest

from ms_custom_ops.backends import choice
from ms_custom_ops.verify.selftest import MODES


@pytest.fixture(autouse=True)
def _clean_state(tmp_path, monkeypatch):
    """Each test starts in PyNative mode, and in a folder where MindSpore may leave its dumps."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(choice.VARIABLE, raising=False)
    choice.set_backend(None)
    ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.fixture(params=MODES)
def mode(request, _clean_state):
    ms.set_context(mode=MODES[request.param])
    return request.param


@pytest.fixture
def graph_mode(_clean_state):
    ms.set_context(mode=ms.GRAPH_MODE)
