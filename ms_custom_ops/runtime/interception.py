"""Lets a caller take over the eager launches that it causes."""

from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import Any

Interceptor = Callable[[str, str | None, tuple[Any, ...]], Callable[..., Any] | None]

# An eager launch first calls this with its name, backend and attributes. Unless that gives None, the result
# is called with the tensors, in place of the check and the kernel.
interceptor: ContextVar[Interceptor | None] = ContextVar("interceptor", default=None)


def intercepted(by: Interceptor, function: Callable[..., Any], *args: Any) -> Any:
    """Call it in a copy of the context, so that no exception or interrupt can leave the interceptor set."""
    context = copy_context()
    context.run(interceptor.set, by)
    return context.run(function, *args)
