"""Tensors that MindSpore's eager route to a custom operator would mishandle without an error."""

from collections.abc import Sequence

from mindspore import Tensor

from ..backends import library
from ..backends.views import is_view
from .definitions import public_name


def check_storage(name: str, tensors: Sequence[Tensor]) -> None:
    schema, caller = library.load("cpu").schemas[name], public_name(name)
    for argument, x in zip(schema.arguments(len(tensors)), tensors, strict=True):
        if x.init is not None and not _has_data(x):
            raise RuntimeError(
                f"{caller}: {argument} is uninitialized. Load it from a checkpoint, or call its init_data()."
            )
        if argument in schema.written and is_view(x):  # the kernel would get a copy
            raise ValueError(
                f"{caller}: {argument} is written in place, so it cannot be a view of another tensor"
            )


def _has_data(x: Tensor) -> bool:
    """`assign_value` fills a tensor and leaves its initializer.

    Trying an operator on it would tell too, but MindSpore may raise that error again in a later call.
    """
    return x.nbytes == 0 or x.data_ptr() != 0
