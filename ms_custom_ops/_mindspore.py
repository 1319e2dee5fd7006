"""Every use of MindSpore's private names.

Each is looked up by the feature that needs it, so a MindSpore that renames one loses only that feature.
"""

import contextlib
import functools
import pkgutil
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops


class MissingNameError(RuntimeError):
    """This MindSpore lacks a private name that a feature needs."""


def _find(feature: str, path: str, owner: Any = None) -> Any:
    """What "module:dotted.name" names, or else the attribute `path` of `owner`."""
    try:
        return pkgutil.resolve_name(path) if owner is None else getattr(owner, path)
    except (ImportError, AttributeError) as error:
        raise MissingNameError(
            f"ms_custom_ops: {feature} needs `{path}`, which MindSpore {ms.__version__} does not have. "
            "Install a MindSpore from 2.7.1 to 2.10."
        ) from error


class Staged(ops.PrimitiveWithInfer):
    """Like `ops.constexpr`, but it may be handed tensors, and knows which mode it is in.

    PyNative mode calls `eager(*args)`. A graph calls `compiled(*descriptions)` once, with a dict of
    "shape", "dtype" and "value" for each argument, and keeps the result as a constant.
    """

    def __init__(self, name: str, eager: Callable[..., Any], compiled: Callable[..., Any]) -> None:
        super().__init__(name)
        self.set_const_prim(True)
        self.add_prim_attr("constexpr_prim", True)
        self.add_prim_attr("forbid_reuse_result", True)
        self.eager, self.compiled = eager, compiled

    def __infer__(self, *args: dict[str, Any]) -> dict[str, Any]:
        return {"dtype": None, "shape": None, "value": self.compiled(*args)}

    def __call__(self, *args: Any) -> Any:
        return self.eager(*args)


def requires_grad(x: Tensor) -> bool:
    """In an eager bprop, whether anyone wants this input's gradient. Where MindSpore cannot tell, they do."""
    return getattr(x, "_requires_grad", True)


def records_gradients() -> bool:
    """Whether PyNative mode is recording operators for a gradient."""
    return _find("gradients", "mindspore.ops.primitive:_pynative_executor.requires_grad")()


def no_gradients() -> Any:
    """A context in which PyNative mode records nothing."""
    return _find("gradients", "mindspore:_no_grad")()


def declare_writes(primitive: ops.Primitive, written: Sequence[bool]) -> None:
    """Tell graphs which inputs the primitive writes, so that they keep the call, and order it among reads."""
    feature = "an operator that writes its input"
    make = _find(feature, "mindspore.ops.signature:make_sig")
    access = _find(feature, "mindspore.ops.signature:sig_rw")
    signatures = [make(rw=_find(feature, "RW_WRITE" if each else "RW_READ", access)) for each in written]
    _find(feature, "set_signatures", primitive)(tuple(signatures))
    primitive.add_prim_attr("side_effect_mem", True)


def keep_no_launches(primitive: ops.Primitive) -> None:
    """Have PyNative mode drop what it built for a launch, as it does for random operators."""
    primitive.add_prim_attr("random_cache", False)


def _no_casts() -> Any:
    return _find("mixed precision", "mindspore._c_expression:MixedPrecisionType.NOTSET")


@functools.cache
def cast_switch() -> Callable[[bool], None]:
    """A function that suspends (True) and resumes (False) PyNative mode's mixed-precision casts."""
    executor = _find("mixed precision", "mindspore._c_expression:PyNativeExecutor_.get_instance")()
    return functools.partial(_find("mixed precision", "set_mixed_precision_type", executor), _no_casts())


@functools.cache
def _amp_strategy_getter() -> Callable[[], Any]:
    return _find("mixed precision", "mindspore._c_expression:amp.get_curr_amp_strategy")


def amp_strategy() -> Any:
    """What AMP level "auto" has put in force for this eager call, or None."""
    return _amp_strategy_getter()()


def stop_casts_in(cell: nn.Cell) -> None:
    """PyNative mode applies the caller's precision to every operator, until a cell brings its own."""
    _find("mixed precision", "mixed_precision_type", cell)
    cell.mixed_precision_type = _no_casts()


def keep_from_rewriting(kept: Any) -> None:
    """AMP level O1 copies the source of the cells and functions that it meets, and loses globals on the way.

    `kept` is a class of cells, or equals the functions to keep. Nothing of ours runs before O1 rewrites,
    so a missing name can only be a warning.
    """
    cells = "mindspore.rewrite.common.namespace:_subtree_black_list"
    functions = "mindspore.rewrite.parsers.assign_parser:AssignParser._function_parse_black_list"
    try:
        _find("AMP level O1", cells if isinstance(kept, type) else functions).append(kept)
    except MissingNameError as error:
        warnings.warn(str(error), stacklevel=2)


def keep_from_bytecode_capture(folder: str, *functions: Callable[..., Any]) -> None:
    """Under a gradient, `capture_mode="bytecode"` compiles pieces of the functions that eager code calls.

    It mixes up `*args` in some, and loses the gradient's record in others. These are left to run: those in the
    folder, and a cell's `construct` if it is listed. A MindSpore without the name has nothing to mend.
    """
    with contextlib.suppress(MissingNameError):
        skip = _find("bytecode capture", "mindspore._c_expression:pi_jit_set_context")
        skip(skip_files=(folder,), skip_codes=tuple(function.__code__ for function in functions))


def ascend_soc_version() -> str:
    """The NPU's family, such as "ascend910b"."""
    context = _find("the ascend backend", "mindspore._c_expression:MSContext.get_instance")()
    return _find("the ascend backend", "get_ascend_soc_version", context)()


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
    _find("the ascend backend", "is_ascend_c", primitive)
    primitive.is_ascend_c = False
    if "attr_names" in primitive.attrs:
        primitive.del_prim_attr("attr_names")


def around_graphs(before: Callable[[Any], Any], after: Callable[[Any], None]) -> None:
    """From now on a graph runs on `before(arguments)`, and under an eager gradient `after` sees its result."""
    feature = "the ascend backend"
    eager = _find(feature, "mindspore._c_expression:PyNativeExecutor_")
    grad_jit = _find(feature, "grad_jit", eager)

    def run_jit(executor: Any, *args: Any) -> Any:
        result = grad_jit(executor, *before(args))
        if records_gradients():
            after(result)
        return result

    def preceded(run: Callable[..., Any]) -> Callable[..., Any]:
        return lambda executor, args, phase: run(executor, before(args), phase)

    eager.grad_jit = run_jit
    for name in ("GraphExecutor_", "JitExecutor_"):
        executor = _find(feature, f"mindspore._c_expression:{name}")
        executor.__call__ = preceded(executor.__call__)


def splits_graphs() -> bool:
    return ms.get_auto_parallel_context("parallel_mode") in ("semi_auto_parallel", "auto_parallel")


def refuse_splitting(primitive: ops.Primitive, message: str) -> None:
    """Make the parallel pass fail with `message`, which it prints as a strategy that it cannot read.

    Python cannot tell whether a call is inside a Morph. The pass can: it runs before those are expanded.
    """
    primitive.add_prim_attr("in_strategy", ((message,),))


def forget_graphs(model: nn.Cell) -> None:
    """Make a model compile again. MindSpore files a cell's graphs under the time of its creation."""
    for _, cell in model.cells_and_names():
        _find("patch", "_create_time", cell)
        cell._create_time = time.time_ns()
        _find("patch", "phase_cache", cell).clear()


def grad_with_value() -> Any:
    """`grad(cell, None, positions)(*inputs, dout)` gives the outputs, and those inputs' gradients."""
    grad = _find("checking gradients", "mindspore.ops.composite:_Grad")
    return grad(get_by_position=True, sens_param=True, get_value=True)


def synchronize() -> None:
    """Wait for all queued operators. `mindspore.runtime.synchronize` is not meant for a CPU."""
    _find("timing", "mindspore.ops.primitive:_pynative_executor.sync")()


def hooks(cell: nn.Cell) -> list[Any]:
    """The forward and backward hooks on a cell."""
    kinds = ("_forward_pre_hook", "_forward_hook", "_backward_pre_hook", "_backward_hook")
    return [hook for kind in kinds for hook in _find("fusing through a Dense", kind, cell).values()]
