"""Looking up a private name of MindSpore's, with an error that says what needs it."""

import pkgutil
from typing import Any

import mindspore as ms


class MissingNameError(RuntimeError):
    """This MindSpore lacks a private name that a feature needs."""


def find(feature: str, path: str, owner: Any = None) -> Any:
    """What "module:dotted.name" names, or else the attribute `path` of `owner`."""
    try:
        return pkgutil.resolve_name(path) if owner is None else getattr(owner, path)
    except (ImportError, AttributeError) as error:
        raise MissingNameError(
            f"ms_custom_ops: {feature} needs `{path}`, which MindSpore {ms.__version__} does not have. "
            "Install a MindSpore from 2.7.1 to 2.10."
        ) from error
