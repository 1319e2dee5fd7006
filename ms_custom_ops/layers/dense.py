"""A Dense cell on our matrix product, and when an operator may read a Dense's weights instead of calling it."""

import functools
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from .. import _mindspore
from ..backends import choice
from ..ops.matmul import matmul
from ..ops.staging import Staged


def question(function: Callable[..., bool]) -> Staged:
    """Lets a `construct` ask Python about its cell, in any mode. A graph can hand over `self`, but no child.

    In the module that defines it, AMP level O1 finds a question only if its answer is assigned to a name.
    """
    return Staged(function.__name__, function, lambda *args: function(*(each["value"] for each in args)))


def runs_on_host(backend: str | None) -> bool:
    return choice.resolve(backend) in ("cpu", "emulator")


class HostDense(nn.Dense):
    """On a CPU our product is faster than MindSpore's, whose threads also spin while our kernels run.

    AMP knows only MindSpore's, so wherever AMP is at work, that one runs.
    """

    def __init__(self, *args: Any, backend: str | None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.backend = backend

    def construct(self, x: Tensor) -> Tensor:
        allowed = _may_use_kernel(self)
        probe = _one_by_one()  # only a product can tell whether AMP casts
        if allowed and self.matmul(probe, probe).dtype == ms.float32 and x.dtype == self.weight.dtype:
            y = matmul(x, self.weight, b_transposed=True, backend=self.backend)
            return y + self.bias if self.has_bias else y
        y = self.matmul(x.reshape(-1, x.shape[-1]), self.weight)
        if self.has_bias:
            y = self.bias_add(y, self.bias)
        return y.reshape(x.shape[:-1] + self.weight.shape[:1])


@question
def _may_use_kernel(dense: HostDense) -> bool:
    return type(dense) is HostDense and runs_on_host(dense.backend)  # level O1 makes a subclass


@ops.constexpr(reuse_result=False)
@functools.cache
def _one_by_one() -> Tensor:
    return Tensor([[0.0]], ms.float32)


def is_altered(cell: nn.Cell) -> bool:
    """Whether a call does anything but run the `construct` of the cell's class."""
    return "construct" in vars(cell) or bool(_mindspore.hooks(cell))


def precision(cell: nn.Cell) -> list[str]:
    """The flags that `to_float` and AMP have set."""
    return [name for name in ("fp16", "bf16", "fp32") if cell.get_flags().get(name)]


@question
def plain_dense(owner: nn.Cell, *names: str) -> bool:
    """Whether the children with those names compute x weight^T + bias, and nothing else.

    An adapter, a subclass, a hook, an activation or a precision of its own makes it false.
    """
    return all(
        type(cell) in (nn.Dense, nn.Linear, HostDense)
        and getattr(cell, "activation", None) is None
        and not is_altered(cell)
        and precision(cell) == precision(owner)
        for cell in (getattr(owner, name) for name in names)
    )
