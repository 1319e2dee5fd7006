"""Which backend a call uses."""

import functools
import os
import warnings

import mindspore as ms

from . import BACKENDS, ascend, cpu, library

VARIABLE = "MS_CUSTOM_OPS_BACKEND"

_default: str | None = None


def set_backend(backend: str | None) -> None:
    """Set the backend of calls that name none. `None` goes back to the environment's, else "auto".

    A graph that is already compiled keeps the backend that it was compiled with.
    """
    global _default
    if backend is not None:
        check_name(backend, "set_backend: backend")
    _default = backend


def requested(backend: str | None) -> str:
    """The name that `backend=None` stands for at the moment."""
    return backend if backend is not None else _default or os.environ.get(VARIABLE) or "auto"


def check_name(backend: object, source: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"{source} is {backend!r}, but needs one of: {', '.join(BACKENDS)}")


def resolve(backend: str | None = None) -> str:
    """The backend that will run, never "auto", or a RuntimeError that says how to get it."""
    name = requested(backend)
    check_name(name, VARIABLE if backend is None else "backend")
    device = ms.get_context("device_target")
    if name == "auto":
        name = {"Ascend": "ascend", "CPU": "cpu"}.get(device) or _unfused_on(device)
    if name == "ascend":
        ascend.require()
    elif name != "reference":
        if device != "CPU":
            raise RuntimeError(
                f"backend '{name}' runs on the host, but MindSpore's device is {device}: "
                "call mindspore.set_device('CPU') first, or use backend 'auto'"
            )
        library.load(name)
        if name == "cpu":
            cpu.configure()
    return name


@functools.cache
def _unfused_on(device: str) -> str:
    warnings.warn(f"ms_custom_ops has no kernels for {device}, and uses unfused operators", stacklevel=2)
    return "reference"
