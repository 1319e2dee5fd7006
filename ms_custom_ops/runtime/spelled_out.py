"""Functions of any number of arguments, for the places where a graph refuses or mishandles `*args`."""

import functools
import itertools
import linecache
import os
from collections.abc import Callable
from typing import Any

_SOURCE = """\
def wrap(call):
    def spelled_out({parameters}):
        return call({arguments})
    return spelled_out
"""
_sources = itertools.count()


def spell_out(call: Callable[[tuple[Any, ...]], Any], count: int) -> Callable[..., Any]:
    """A function of `count` named arguments, which hands them to `call` as a tuple."""
    names = "".join(f"x{i}, " for i in range(count))
    return _wrapper(names, f"({names})")(call)


def spread(call: Callable[..., Any], count: int) -> Callable[[tuple[Any, ...]], Any]:
    """A function of a tuple, which hands its `count` items to `call`.

    It is new each time, since a graph gives a function the scope of the place that first uses it.
    """
    items = "".join(f"items[{i}], " for i in range(count))
    return _wrapper("items", items)(call)


@functools.cache
def _wrapper(parameters: str, arguments: str) -> Callable[..., Callable[..., Any]]:
    """A graph compiles from source, which `linecache` holds for it.

    MindSpore logs errors unless the file exists, so each source gets its own spelling of /dev/null.
    """
    name = "/" * next(_sources) + os.devnull
    source = _SOURCE.format(parameters=parameters, arguments=arguments)
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, name, "exec"), namespace)
    return namespace["wrap"]
