"""When an operator may read a Dense cell's weights instead of calling the cell."""

from mindspore import nn

from ..ops.staging import Staged

_HOOKS = ("_forward_pre_hook", "_forward_hook", "_backward_pre_hook", "_backward_hook")


def is_altered(cell: nn.Cell) -> bool:
    """Whether a call does anything but run the `construct` of the cell's class."""
    return "construct" in vars(cell) or any(getattr(cell, hooks) for hooks in _HOOKS)


def _precision(cell: nn.Cell) -> list[str]:
    return [name for name in ("fp16", "bf16", "fp32") if cell.get_flags().get(name)]


def _plain(owner: nn.Cell, *names: str) -> bool:
    return all(
        type(cell) in (nn.Dense, nn.Linear)
        and getattr(cell, "activation", None) is None
        and not is_altered(cell)
        and _precision(cell) == _precision(owner)
        for cell in (getattr(owner, name) for name in names)
    )


# `plain_dense(self, "gate_proj", "up_proj")`: whether those children compute x weight^T + bias and nothing
# else. An adapter, a subclass, a hook, an activation or a precision of its own makes it false.
# It takes names because a graph can hand `self` to Python, but not a child cell.
plain_dense = Staged("plain_dense", _plain, lambda *args: _plain(*(each["value"] for each in args)))
