"""The graphs that MindSpore has compiled."""

import itertools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import mindspore as ms
from mindspore import Parameter

from .names import find

_FEATURE = "changing an adapter"
_host_functions = itertools.count(1)


def register_host_function(function: Callable[..., Any]) -> int:
    """A `fn_id` for a pyfunc operator, which the program's next run gives again, as the compile cache needs.

    MindSpore's own is the function's address. It never frees the function.
    """
    number = next(_host_functions)
    find("AdamW", "mindspore.ops.operations._pyfunc_registry:add_pyfunc")(number, function)
    return number


def forget_graphs_with(parameters: Iterable[Parameter]) -> None:
    """Have each graph that uses one of them compile again, at its next call.

    `ms_memory_recycle` would drop all others too, and a graph that was loaded from MindIR does not survive that.
    """
    api, wanted = sys.modules[ms.ms_memory_recycle.__module__], set(map(id, parameters))
    caches = [find(_FEATURE, "ms_compile_cache", api), *find(_FEATURE, "cells_compile_cache", api).values()]
    for kind in ("GraphExecutor_", "JitExecutor_"):
        executor = find(_FEATURE, kind, api).get_instance()
        for names in filter(None, caches):
            stale = {
                name
                for name in names
                if executor.has_compiled(name) and wanted & set(map(id, executor.get_params(name).values()))
            }
            if stale:
                executor.del_net_res(None, stale)
                names -= stale
                if names is caches[0]:  # PyNative mode keeps a jitted function's gradient under the same name
                    find(_FEATURE, "_pynative_executor", api).clear_res()
