"""The manual's examples run, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md")])


def name_of(page):
    return str(page.relative_to(ROOT))


def examples(page):
    return re.findall(
        r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name_of)
def test_examples_run(page, tmp_path):
    script = tmp_path / "example.py"  # a graph is compiled from source, so they must be in a file
    script.write_text("\n".join(examples(page)))
    assert runpy.run_path(str(script))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    targets = re.findall(
        r"\]\((?!https?:)([^)#\s]+)[^)\s]*\)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
