"""Lets a caller take over the eager launches that it causes."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

Interceptor = Callable[[str, str | None, tuple[Any, ...]], Callable[..., Any] | None]

# An eager launch first calls this with its name, backend and attributes. Unless that gives None, the result
# is called with the tensors, in place of the check and the kernel.
interceptor: ContextVar[Interceptor | None] = ContextVar("interceptor", default=None)


@contextlib.contextmanager
def intercepting(function: Interceptor) -> Iterator[None]:
    token = interceptor.set(function)
    try:
        yield
    finally:
        interceptor.reset(token)
