"""Tests against mindone and mindformers, which need the environment of requirements.txt."""

from importlib.util import find_spec

collect_ignore = [f"test_{name}.py" for name in ("mindone", "mindformers") if find_spec(name) is None]
