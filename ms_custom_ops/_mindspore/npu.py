"""The private names through which our operators reach an NPU."""

import traceback
from collections.abc import Callable
from typing import Any

from mindspore import ops

from . import records_gradients
from .names import MissingNameError, find


def ascend_soc_version() -> str | None:
    """The NPU's family, such as "ascend910b". None if MindSpore cannot tell; CANN then refuses a wrong chip."""
    try:
        context = find("checking the chip", "mindspore._c_expression:MSContext.get_instance")()
        return find("checking the chip", "get_ascend_soc_version", context)()
    except MissingNameError:
        return None


class WithoutAclnnShim:
    """Keeps `ops.Custom` from compiling, with g++, the function through which it calls aclnn."""

    def _generate_get_workspace_size_func(self) -> None:
        pass


def call_aclnn_through(primitive: ops.Custom, function: str, c_types: list[str]) -> None:
    """`function` is "library:Name", and the library exports `<Name>GetWorkSpaceSize` in the shim's place."""
    primitive.add_prim_attr("custom_callback_func", function)
    primitive.add_prim_attr("custom_inputs_type", c_types)


def group_arguments(primitive: ops.Custom, lengths: list[int]) -> None:
    """For each argument of the aclnn function, how many of the call's make up that list; -1 if it is none."""
    primitive.add_prim_attr("dyn_input_sizes", lengths)


def take_general_eager_route(primitive: ops.Custom) -> None:
    """On an NPU, launch as on a CPU: MindSpore's special eager route to aclnn takes nothing but tensors.

    The general one makes views contiguous. It would also drop the arguments that `attr_names` lists.
    """
    find("an eager call through ops.Custom on an NPU", "is_ascend_c", primitive)
    primitive.is_ascend_c = False
    if "attr_names" in primitive.attrs:
        primitive.del_prim_attr("attr_names")


def around_graphs(before: Callable[[Any], Any], after: Callable[[Any], None]) -> None:
    """From now on a graph runs on `before(arguments)`, and under an eager gradient `after` sees its result."""
    feature = "giving a view to a graph on an NPU"
    executors = [find(feature, f"mindspore._c_expression:{name}Executor_") for name in ("Graph", "Jit")]
    eager = find(feature, "mindspore._c_expression:PyNativeExecutor_")
    grad_jit = find(feature, "grad_jit", eager)

    def run_jit(executor: Any, *args: Any) -> Any:
        result = grad_jit(executor, *before(args))
        if records_gradients():
            after(result)
        return result

    def preceded(run: Callable[..., Any]) -> Callable[..., Any]:
        return lambda executor, args, phase: run(executor, before(args), phase)

    eager.grad_jit = run_jit
    for executor in executors:
        executor.__call__ = preceded(executor.__call__)


def end_bytecode_capture() -> bool:
    """If `capture_mode="bytecode"` is tracing this call, turn that mode off, from now on.

    MindSpore has no query for that mode. Its `api` module starts all other graphs, even from within it.
    The mode swallows every error, and keeps its graphs with the code, so no single function can be refused.
    """
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__", "")
        if module.startswith("mindspore.") and module.endswith(".api"):
            return False
        if module.startswith("mindspore.") and module.endswith("pijit_context"):
            find("bytecode capture on an NPU", f"{module}:jit_mode_pi_enable")
            frame.f_globals["jit_mode_pi_enable"] = lambda: None
            find("bytecode capture on an NPU", f"{module}:jit_mode_pi_disable")()  # for the rest of this call
            return True
    return False
