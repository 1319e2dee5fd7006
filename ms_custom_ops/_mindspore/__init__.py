"""MindSpore's private names.

Each is looked up by the feature that needs it, so a MindSpore that renames one loses only that feature.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from .names import MissingNameError, find


class AtCompileTime(ops.PrimitiveWithInfer):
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


@functools.cache
def _optional(path: str) -> Any:
    """A name that only saves time or memory, or None."""
    try:
        return find("running at full speed", path)
    except MissingNameError as error:
        warnings.warn(str(error), stacklevel=3)
        return None


def requires_grad(x: Tensor) -> bool:
    """In an eager bprop, whether anyone wants this input's gradient. Where MindSpore cannot tell, they do."""
    wanted = getattr(x, "gradient_is_wanted", None)  # the eager module knows, and says so
    return getattr(x, "_requires_grad", True) if wanted is None else wanted


def records_gradients() -> bool:
    """Whether PyNative mode is recording operators for a gradient. Where MindSpore cannot tell, it is."""
    ask = _optional("mindspore.ops.primitive:_pynative_executor.requires_grad")
    return ask is None or ask()


def no_gradients() -> Any:
    """A context in which PyNative mode records nothing. Without the name it does, which costs memory."""
    return (_optional("mindspore:_no_grad") or contextlib.nullcontext)()


def declare_writes(primitive: ops.Primitive, written: Sequence[bool]) -> None:
    """Tell graphs which inputs the primitive writes, so that they keep the call, and order it among reads."""
    feature = "an operator that writes its input"
    make = find(feature, "mindspore.ops.signature:make_sig")
    access = find(feature, "mindspore.ops.signature:sig_rw")
    signatures = [make(rw=find(feature, "RW_WRITE" if each else "RW_READ", access)) for each in written]
    find(feature, "set_signatures", primitive)(tuple(signatures))
    primitive.add_prim_attr("side_effect_mem", True)


def keep_no_launches(primitive: ops.Primitive) -> None:
    """Have PyNative mode drop what it built for a launch, as it does for random operators."""
    primitive.add_prim_attr("random_cache", False)


def _no_casts() -> Any:
    return find("mixed precision", "mindspore._c_expression:MixedPrecisionType.NOTSET")


@functools.cache
def cast_switch() -> Callable[[bool], None]:
    """A function that suspends (True) and resumes (False) PyNative mode's mixed-precision casts."""
    executor = find("mixed precision", "mindspore._c_expression:PyNativeExecutor_.get_instance")()
    return functools.partial(find("mixed precision", "set_mixed_precision_type", executor), _no_casts())


def amp_strategy() -> Any:
    """What AMP level "auto" has put in force for this eager call, or None. If MindSpore cannot tell, it may have."""
    ask = _optional("mindspore._c_expression:amp.get_curr_amp_strategy")
    return True if ask is None else ask()


def stop_casts_in(cell: nn.Cell) -> None:
    """PyNative mode applies the caller's precision to every operator, until a cell brings its own."""
    find("mixed precision", "mixed_precision_type", cell)
    cell.mixed_precision_type = _no_casts()


def keep_from_rewriting(kept: Any) -> None:
    """AMP level O1 copies the source of the cells and functions that it meets, and loses globals on the way.

    `kept` is a class of cells, or equals the functions to keep. Nothing of ours runs before O1 rewrites,
    so a missing name can only be a warning.
    """
    cells = "mindspore.rewrite.common.namespace:_subtree_black_list"
    functions = "mindspore.rewrite.parsers.assign_parser:AssignParser._function_parse_black_list"
    try:
        find("AMP level O1", cells if isinstance(kept, type) else functions).append(kept)
    except MissingNameError as error:
        warnings.warn(str(error), stacklevel=2)


def keep_from_bytecode_capture(folder: str, *functions: Callable[..., Any]) -> None:
    """Under a gradient, `capture_mode="bytecode"` compiles pieces of the functions that eager code calls.

    It mixes up `*args` in some, and loses the gradient's record in others. These are left to run: those in the
    folder, and a cell's `construct` if it is listed. A MindSpore without the name has nothing to mend.
    """
    with contextlib.suppress(MissingNameError):
        skip = find("bytecode capture", "mindspore._c_expression:pi_jit_set_context")
        skip(skip_files=(folder,), skip_codes=tuple(function.__code__ for function in functions))


def splits_graphs() -> bool:
    return ms.get_auto_parallel_context("parallel_mode") in ("semi_auto_parallel", "auto_parallel")


def refuse_splitting(primitive: ops.Primitive, message: str) -> None:
    """Make the parallel pass fail with `message`, which it prints as a strategy that it cannot read.

    Python cannot tell whether a call is inside a Morph. The pass can: it runs before those are expanded.
    """
    primitive.add_prim_attr("in_strategy", ((message,),))


def grad_with_value() -> Any:
    """`grad(cell, None, positions)(*inputs, dout)` gives the outputs, and those inputs' gradients."""
    grad = find("checking gradients", "mindspore.ops.composite:_Grad")
    return grad(get_by_position=True, sens_param=True, get_value=True)


def synchronize() -> None:
    """Wait for all queued operators. `mindspore.runtime.synchronize` is not meant for a CPU."""
    find("timing", "mindspore.ops.primitive:_pynative_executor.sync")()
