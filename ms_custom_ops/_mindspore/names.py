"""Looking up a private name of MindSpore's, with an error that says what needs it."""

import pkgutil
import re
from typing import Any

import mindspore as ms

OLDEST_TESTED, NEWEST_TESTED = "2.7.1", "2.10"  # as the Makefile installs them


def untested_release() -> str | None:
    """What to tell the user, if this MindSpore is newer than any that was tested."""
    installed, newest = (
        [*map(int, re.findall(r"\d+", text)[:2])] for text in (ms.__version__, NEWEST_TESTED)
    )
    if installed <= newest:
        return None
    return f"MindSpore {ms.__version__} is untested; this package was tested on {OLDEST_TESTED} and {NEWEST_TESTED}"


class MissingNameError(RuntimeError):
    """This MindSpore lacks a private name that a feature needs."""


def find(feature: str, path: str, owner: Any = None) -> Any:
    """What "module:dotted.name" names, or else the attribute `path` of `owner`."""
    try:
        return pkgutil.resolve_name(path) if owner is None else getattr(owner, path)
    except (ImportError, AttributeError) as error:
        raise MissingNameError(
            f"ms_custom_ops: {feature} needs `{path}`, which MindSpore {ms.__version__} does not have. "
            f"Install a MindSpore from {OLDEST_TESTED} to {NEWEST_TESTED}."
        ) from error
