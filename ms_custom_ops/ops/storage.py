"""Tensors that MindSpore's eager route to a custom operator would mishandle without an error."""

from collections.abc import Sequence

from mindspore import Tensor

from ..backends import library


def check_storage(name: str, tensors: Sequence[Tensor]) -> None:
    schema = library.load("cpu").schemas[name]
    for argument, x in zip(schema.inputs, tensors, strict=True):
        if x.init is not None and not _has_data(x):
            raise RuntimeError(
                f"{name}: {argument} is uninitialized. Load it from a checkpoint, or call its init_data()."
            )
        if argument in schema.written and _is_view(x):
            raise ValueError(
                f"{name}: {argument} is written in place, so it cannot be a view of another tensor"
            )


def _has_data(x: Tensor) -> bool:
    """`assign_value` fills a tensor and leaves its initializer.

    Trying an operator on it would tell too, but MindSpore may raise that error again in a later call.
    """
    return x.nbytes == 0 or x.data_ptr() != 0


def _is_view(x: Tensor) -> bool:
    """The kernel would get a copy. So it would of a reshaped whole tensor, but MindSpore cannot tell that one."""
    return x.nbytes > 0 and (not x.is_contiguous() or x.untyped_storage().size() > x.nbytes)
