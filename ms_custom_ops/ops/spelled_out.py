"""Functions of any number of arguments, for the places where a graph refuses `*args`."""

import functools
import linecache
from collections.abc import Callable
from typing import Any

_SOURCE = """\
def wrap(call):
    def spelled_out({arguments}):
        return call(({arguments}))
    return spelled_out
"""


def spell_out(call: Callable[[tuple[Any, ...]], Any], count: int) -> Callable[..., Any]:
    """A function of `count` named arguments, which hands them to `call` as a tuple."""
    return _wrapper(count)(call)


@functools.cache
def _wrapper(count: int) -> Callable[..., Callable[..., Any]]:
    """A graph compiles from source, which `linecache` holds for it."""
    source = _SOURCE.format(arguments="".join(f"x{i}, " for i in range(count)))
    name = f"<function of {count} arguments>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, name, "exec"), namespace)
    return namespace["wrap"]
