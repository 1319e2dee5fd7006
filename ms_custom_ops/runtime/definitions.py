"""The Python side of each operator, and what it runs on each backend."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .. import ops
from ..backends import library
from ..backends.primitive import Bprop

KERNELS = {"cpu": "C++", "emulator": "Ascend C", "ascend": "Ascend C"}

Function = Callable[..., Any]  # of the tensors, then the attributes; a graph refuses *args and defaults here


@dataclass(frozen=True)
class Fallback:
    """What an operator runs on a backend where it has no kernel.

    `run` is "cpu", for the CPU kernel, or makes a differentiable function for the backend that it is given.
    """

    description: str
    run: Literal["cpu"] | Callable[[str], Function]


@dataclass(frozen=True)
class Definition:
    reference: Function
    make_bprop: Callable[..., Bprop] | None  # of the backend, then the attributes
    fallbacks: Mapping[str, Fallback]
    read_for: Mapping[str, Sequence[str]]
    differentiable: int | None
    variant_of: str | None


definitions: dict[str, Definition] = {}


def define(
    name: str,
    reference: Function,
    make_bprop: Callable[..., Bprop] | None = None,
    *,
    fallbacks: Mapping[str, Fallback] | None = None,
    read_for: Mapping[str, Sequence[str]] | None = None,
    differentiable: int | None = None,
    variant_of: str | None = None,
) -> None:
    """Add the Python side of an operator whose schema is in tiling/. Gradient kernels need none.

    With lists among its inputs, `reference` takes one tuple of all the tensors and attributes.

    An eager call keeps the bprop's arguments for the backward pass, but for those whose names start with an
    underscore. A tensor in `read_for` is kept only if one of the inputs listed for it has a gradient; else the
    bprop sees just an input's shape and dtype, and None for an output. Users cannot change a kept tensor in place.
    If only the leading outputs have gradients, `differentiable` counts them.

    `variant_of` is the public function that launches the operator, if that has another name.
    """
    definitions[name] = Definition(
        reference, make_bprop, fallbacks or {}, read_for or {}, differentiable, variant_of
    )


def public_name(name: str) -> str:
    """What the user called, for errors to start with."""
    return (definitions[name].variant_of if name in definitions else None) or name


@functools.cache
def bprop_of(name: str, backend: str, attrs: tuple[Any, ...]) -> Bprop | None:
    make_bprop = definitions[name].make_bprop if name in definitions else None
    return make_bprop(backend, *attrs) if make_bprop else None


def fallback_of(name: str, backend: str) -> Fallback | None:
    """What runs in place of the operator's kernel, or None if the backend has one."""
    if backend in library.load("cpu").schemas[name].backends:
        return None
    if name not in definitions or backend not in definitions[name].fallbacks:
        raise RuntimeError(f"{name} has no kernel for backend '{backend}', and declares nothing instead")
    return definitions[name].fallbacks[backend]


def backend_table() -> dict[str, dict[str, str]]:
    """What each operator runs on each backend but `reference`."""
    for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        importlib.import_module(module.name)
    return {
        name: {
            backend: fallback.description if (fallback := fallback_of(name, backend)) else kernel
            for backend, kernel in KERNELS.items()
        }
        for name in sorted(definitions)
    }
