"""Finds the families. They build on the other modules here, so they are imported only when first asked for."""

import functools
import importlib
import pkgutil
from pathlib import Path
from typing import Any


@functools.cache
def specs_by_family() -> dict[str, Any]:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [module.name for module in modules if not module.name.startswith("_")]
    return {name: importlib.import_module(f".{name}", __package__).SPEC for name in names}


def kernels_by_name() -> dict[str, Any]:
    return {name: kernel for spec in specs_by_family().values() for name, kernel in spec.kernels.items()}
