"""The C++ module that launches every operator in PyNative mode. `module.cpp` is its source."""

import functools
import importlib.util
import warnings
from types import ModuleType

from ...backends import eager_build


@functools.cache
def module() -> ModuleType | None:
    """It is compiled first, if need be. None where that fails: eager calls then go through `ops.Custom`."""
    try:
        spec = importlib.util.spec_from_file_location(eager_build.NAME, eager_build.build())
        assert spec and spec.loader
        loaded = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(loaded)
    except (RuntimeError, OSError, ImportError) as error:
        warnings.warn(
            f"ms_custom_ops cannot use its module for eager calls: {error}. They give the same results through "
            "ops.Custom, at some ten times the host's work. The module needs g++ and Python's headers.",
            stacklevel=2,
        )
        return None
    return loaded
