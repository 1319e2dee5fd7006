"""From a call to the kernel that serves it: one check, then a cached launcher.

A graph gets an `ops.Custom` primitive, and an eager call a plan of the eager module.
"""

import atexit
import functools
import threading
from collections.abc import Callable
from typing import Any

import mindspore as ms

from .._mindspore import AtCompileTime
from ..backends import ascend, choice, library, primitive, views
from . import amp, eager
from .ascend_bprop import with_attribute_arguments
from .checks import Attrs, Call, Spec, checked, specs_in_graph, specs_in_text, specs_of
from .definitions import Fallback, Function, bprop_of, define, definitions, fallback_of, public_name
from .eager.plans import make_plan
from .interception import interceptor
from .spelled_out import spell_out, spread
from .storage import check_storage

Kernel = Callable[[tuple[Any, ...]], Any]  # of the tensors

__all__ = ["Attrs", "Fallback", "check", "define", "forget_kernels", "launch"]


def launch(name: str, backend: str | None, attrs: Attrs, *tensors: Any) -> Any:
    """Check the arguments and run the operator, in any mode.

    A graph finds what to recompute, and what is a gradient, by its nodes' scopes. A call with `*` loses the
    scope, so neither the kernel nor `_select`, from which the kernel inherits it, may be called that way.
    """
    kernel, extra = _select(name, backend, attrs, _describe(*tensors))
    return kernel(tensors + extra)


def check(name: str, backend: str | None, attrs: Attrs, *tensors: Any) -> Any:
    """Make `launch`'s checks, and launch nothing."""
    return _select(name, backend, attrs, _describe(*tensors))


def _select_eagerly(name: str, backend: str | None, attrs: Attrs, tensors: Any) -> tuple[Kernel, Attrs]:
    if (intercept := interceptor.get()) and (substitute := intercept(name, backend, attrs)):
        return lambda args: substitute(*args), ()
    try:
        return _find(name, backend, attrs, tensors), ()
    except TypeError:  # dtypes that differ are no fault where AMP is there to cast them
        if (dtype := amp.active_dtype()) is None:
            raise
    cast = amp.call_uncast(lambda *args: args, tensors, dtype)
    kernel = _find(name, backend, attrs, cast)
    return lambda _: kernel(cast), ()


def _select_in_graph(name: Any, backend: Any, attrs: Any, specs: Any) -> tuple[Kernel, Attrs]:
    views.guard_against_views()
    views.refuse_bytecode_capture()  # it then falls back to the eager call, which is right after a view
    call = checked(name["value"], attrs["value"], specs["value"])
    function, extra = _with_arguments(call, _resolve(call, backend["value"]))
    return spread(function, len(call.shapes) + len(extra)), extra


_describe = AtCompileTime("describe_tensors", lambda *tensors: tensors, specs_in_graph)
_select = AtCompileTime("select_kernel", _select_eagerly, _select_in_graph)


def _find(name: str, backend: str | None, attrs: Attrs, tensors: tuple[Any, ...]) -> Kernel:
    requested = choice.requested(backend)
    module = None if requested == "reference" else eager.module()
    specs = (module and module.describe(tensors)) or specs_of(tensors)
    try:
        return _cached_eager_kernel(name, backend, requested, attrs, specs)
    except TypeError:
        pass  # perhaps only that an argument cannot be hashed; the check names the real fault
    return _eager_kernel(name, backend, requested, attrs, specs)


# Through `ops.Custom`, two threads at once get wrong results, or crash.
# A call only queues its launch, so the lock is not held while a kernel runs.
_one_caller = threading.RLock()


def _eager_kernel(
    name: str, backend: str | None, _requested: str, attrs: Attrs, specs: str | tuple[Spec, ...]
) -> Kernel:
    call = checked(name, attrs, specs_in_text(specs) if isinstance(specs, str) else specs)
    target = _resolve(call, backend)
    if isinstance(target, str) and (module := eager.module()):
        return make_plan(module, call, target)
    function, extra = _with_arguments(call, target)

    def kernel(tensors: tuple[Any, ...]) -> Any:
        check_storage(name, tensors)
        with _one_caller:
            return amp.call_uncast(function, tensors + extra)

    return kernel


_cached_eager_kernel = functools.lru_cache(maxsize=4096)(_eager_kernel)
forget_kernels = _cached_eager_kernel.cache_clear
atexit.register(forget_kernels)  # CANN's executors must go before MindSpore closes the device


def _resolve(call: Call, backend: str | None) -> str | Function:
    """The backend whose kernel runs, or else a function of the tensors and attributes."""
    name = call.schema.name
    try:
        backend = choice.resolve(backend)
    except ValueError as error:
        raise ValueError(f"{public_name(name)}: {error}") from None
    if backend == "reference":
        reference = definitions[name].reference
        return spell_out(reference, len(call.shapes) + len(call.attrs)) if call.schema.lists else reference
    if fallback := fallback_of(name, backend):
        return choice.resolve("cpu") if fallback.run == "cpu" else fallback.run(backend)
    return backend


def _with_arguments(call: Call, target: str | Function) -> tuple[Function, Attrs]:
    """What MindSpore calls, and the arguments that follow the tensors."""
    if not isinstance(target, str):
        return target, call.attrs
    # The library infers the dtypes itself, unless an output is 0-d: MindSpore would then make it a scalar.
    out_dtypes = () if all(call.out_shapes) else tuple(call.out_dtypes)
    extra = call.attrs if target == "ascend" else ()
    return _primitive(call.schema.name, target, call.attrs, out_dtypes), extra


@functools.cache
def _primitive(name: str, backend: str, attrs: Attrs, out_dtypes: tuple[str, ...]) -> Any:
    schema = library.load("cpu").schemas[name]
    dtypes = [ms.dtype.TensorType(getattr(ms, dtype)) for dtype in out_dtypes]
    bprop = bprop_of(name, backend, attrs)
    if backend != "ascend":
        made = primitive.make_primitive(backend, schema, attrs, dtypes, bprop)
    else:
        if bprop is not None and attrs:
            bprop = with_attribute_arguments(bprop, len(schema.inputs), attrs)
        made = ascend.make_primitive(schema, attrs, dtypes, bprop)
    if public_name(name) != name:
        made.add_prim_attr("variant_of", public_name(name))  # for the library's errors in a dynamic graph
    return made
