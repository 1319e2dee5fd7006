"""A library's own code, run on a cell of which some members seem to be others.

That lets one operator take the place of two steps, while the cell keeps its children and their names.
"""

from typing import Any

import mindspore as ms
from mindspore import nn


@ms.jit_class
class View:
    """Has every attribute of its cell that a subclass does not define."""

    def __init__(self, cell: nn.Cell) -> None:
        self.cell = cell

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `copy` asks for these before there is a cell
            raise AttributeError(name)
        return getattr(self.cell, name)


def view(cell: nn.Cell, base: type[View], methods: dict[str, Any], **attributes: Any) -> View:
    """An instance of `base` that also has those methods, which are the library's, and those attributes."""
    made = type(base.__name__, (base,), {**methods, "__module__": base.__module__})(cell)
    vars(made).update(attributes)
    return made


def borrowed(cell: nn.Cell, *names: str) -> dict[str, Any]:
    return {name: getattr(type(cell), name) for name in names}
