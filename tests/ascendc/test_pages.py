"""Follows the tutorial and the reference page as a reader would.

A `cpp` block is a file, named in its first line; a `diff` edits the last such file; `py` and `sh` blocks run; and a
`text` block is what the block before it prints. (test_docs.py runs the blocks that are marked `python`.)
"""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import mindspore as ms
import pytest

from ms_custom_ops import cli

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def patched(text, diff):
    for hunk in diff.split("@@\n"):
        old, new = (
            "".join(line[1:] for line in hunk.splitlines(keepends=True) if line[0] != other) for other in "+-"
        )
        assert text.count(old) == 1
        text = text.replace(old, new)
    return text


@pytest.fixture
def script(tmp_path, monkeypatch):
    module, mode = ModuleType("reader"), ms.get_context("mode")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    yield module
    ms.set_context(mode=mode)


@pytest.mark.parametrize("page", ["tutorial.md", "reference/ascendc.md"])
def test_a_reader_sees_what_the_page_shows(page, script, capsys):
    pytest.importorskip("matplotlib")
    shown, seen = [], []
    for number, (kind, text) in enumerate(blocks(page)):
        if kind == "cpp":
            file = Path(text.split()[1])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        elif kind == "diff":
            file.write_text(patched(file.read_text(), text))
        elif kind == "py":
            source = Path(f"block_{number}.py").resolve()  # a graph is compiled from source
            source.write_text(text)
            exec(compile(text, source, "exec"), vars(script))
        elif kind == "sh":
            for line in text.replace("\\\n", "").splitlines():
                assert cli.main(shlex.split(line)[1:]) == 0
        else:
            shown.append(text)
            seen.append(capsys.readouterr().out)
    assert shown
    assert seen == shown


def test_the_chinese_tutorial_has_the_same_code():
    assert blocks("tutorial.zh-CN.md") == blocks("tutorial.md")
