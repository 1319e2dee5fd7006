"""On Ascend, attributes are arguments after the tensors, so a bprop receives them too."""

import functools
import linecache
from collections.abc import Callable
from typing import Any

from ..backends.primitive import Bprop
from .staging import in_graph

_SPELLED_OUT = """\
def spell_out(call):
    def bprop({inputs}out, dout):
        return call(({inputs}), out, dout)
    return bprop
"""


def with_attribute_arguments(bprop: Bprop, tensors: int, attrs: tuple[Any, ...]) -> Bprop:
    """Adapt a bprop that takes only the tensors."""
    zeros, nones = tuple(type(value)(0) for value in attrs), (None,) * len(attrs)

    def call(inputs: tuple[Any, ...], out: Any, dout: Any) -> tuple[Any, ...]:
        return bprop(*inputs[:tensors], out, dout) + (zeros if in_graph() else nones)

    return _spell_out(tensors + len(attrs))(call)


@functools.cache
def _spell_out(count: int) -> Callable[[Bprop], Bprop]:
    """A graph refuses a bprop with `*args`, and compiles from source, which `linecache` holds for it."""
    source = _SPELLED_OUT.format(inputs="".join(f"x{i}, " for i in range(count)))
    name = f"<bprop of {count} inputs>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, name, "exec"), namespace)
    return namespace["spell_out"]
