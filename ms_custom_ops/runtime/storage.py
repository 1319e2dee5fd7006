"""Tensors that MindSpore's eager route to a custom operator would mishandle without an error."""

from collections.abc import Sequence
from typing import Any

from mindspore import Tensor

from ..backends import library
from ..backends.views import is_view
from .amp import call_uncast
from .definitions import public_name


def check_storage(name: str, tensors: Sequence[Tensor]) -> None:
    for argument, x in zip(library.load("cpu").schemas[name].arguments(len(tensors)), tensors, strict=True):
        check_tensor(name, argument, x)


def check_tensor(name: str, argument: str, x: Tensor) -> None:
    if lacks_data(x):
        raise RuntimeError(
            f"{public_name(name)}: {argument} is uninitialized. Load it from a checkpoint, or call its init_data()."
        )
    written = library.load("cpu").schemas[name].written
    if argument in written and is_still_view(x):  # the kernel would get a copy
        raise ValueError(
            f"{public_name(name)}: {argument} is written in place, so it cannot be a view of another tensor"
        )


def contiguous(x: Any) -> Any:
    """A strided tensor's copy, in its own dtype under AMP too. Anything else is returned as it is."""
    return call_uncast(Tensor.contiguous, (x,)) if isinstance(x, Tensor) and not x.is_contiguous() else x


def is_still_view(x: Tensor) -> bool:
    """A tensor goes on giving its earlier storage after `set_dtype`, and on MindSpore 2.7.1 after `set_data`.

    A new tensor around its data does not, but is too slow to make for each.
    """
    return (is_view(x) or x.storage_offset() > 0) and is_view(Tensor(x))


def lacks_data(x: Tensor) -> bool:
    """`assign_value` fills a tensor and leaves its initializer.

    Trying an operator on it would tell too, but MindSpore may raise that error again in a later call.
    """
    return x.init is not None and x.nbytes > 0 and x.data_ptr() == 0
