"""The graphs that MindSpore has compiled."""

import inspect
import os
import sys
import traceback
from collections.abc import Iterable

import mindspore as ms
from mindspore import Parameter

from .names import find

_FEATURE = "changing an adapter"


def is_to_be_stored() -> bool:
    """Whether the graph that is compiling goes into a file: the compile cache's, or that of `ms.export`.

    MindSpore has no query for the latter, and analyses a graph's branches on threads of their own.
    """
    cached = ms.get_context("enable_compile_cache")
    if (os.getenv("MS_COMPILER_CACHE_ENABLE") if cached is None else cached) in (True, "1"):
        return True
    export, threads = inspect.unwrap(ms.export).__code__, sys._current_frames().values()
    return any(frame.f_code is export for top in threads for frame, _ in traceback.walk_stack(top))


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
