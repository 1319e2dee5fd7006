"""The examples of DPO, GRPO and perplexity also run on an NPU."""

from .. import test_docs


def test_the_page_runs(tmp_path):
    test_docs.test_examples_run(test_docs.ROOT / "docs/preferences.md", tmp_path)
