"""Tests against mindone and mindformers, which need the environment of `make test-ecosystem`."""

from importlib.util import find_spec

collect_ignore_glob = [f"test_{name}*.py" for name in ("mindone", "mindformers") if find_spec(name) is None]
