"""The parts of a family's spec."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import Expected
from ._call import Call, Launch


@dataclass(frozen=True)
class Model:
    features: int  # of the MLP
    kv_heads: int
    vocabulary: int
    hidden: int = 4096
    heads: int = 32
    head_dim: int = 128


@dataclass(frozen=True)
class Kernel:
    # Of the inputs in float64, then the attributes. Returns the outputs, then the inputs that it writes.
    formula: Callable[..., list[Expected]]
    # The outputs, by position, whose last bits may depend on the chip or on the other rows of the batch.
    summed: tuple[int, ...] = ()


@dataclass(frozen=True)
class Row:
    """A row of `bench`. Its name is made of the fields from `operator` to `form`."""

    build: Callable[["Row"], Call]  # a module-level function, since rows go to other processes
    operator: str
    model: str = "7B"
    tokens: int = 2048
    dtype: str = "float32"
    backward: bool = False  # forward plus backward
    form: str = ""
    # The columns beside `ours` and `kernel`; bench/report.py explains them.
    peers: tuple[str, ...] = ("stream", "unfused", "torch", "compile")
    default: bool = False  # measured without --all or --only
    studies: tuple[str, ...] = ()  # those that take this row up; at most one row of an operator for each

    def __str__(self) -> str:
        passes = "fwd+bwd" if self.backward else "fwd"
        return " ".join(
            filter(None, [self.operator, self.form, self.model, str(self.tokens), self.dtype, passes])
        )

    def call(self) -> Call:
        return self.build(self)


@dataclass(frozen=True)
class Target:
    """In bench's JSON: the time of the column `other` over that of `own` should reach `needed`."""

    text: str
    needed: float
    other: str
    applies: Callable[[Row], bool] = lambda _: True  # among the family's rows
    own: str = "ours"


@dataclass(frozen=True)
class Tensor:
    """An input to `profile`. Only one that steers the kernel, such as positions, needs its values."""

    shape: tuple[int, ...]
    dtype: str
    values: np.ndarray | None = None

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Option:
    """A flag of `profile`. The default says what it takes: False nothing, None a count, a string one of `choices`."""

    name: str
    help: str
    default: bool | str | None = False
    choices: Sequence[str] = ()


@dataclass(frozen=True)
class Profiled:
    """A name that `profile` takes. That of several launches is `<name>_unfused`, and has the bound of `<name>`."""

    launches: Callable[..., list[Launch]]  # of the Tensor of --shape and --dtype, and the options by keyword
    options: Sequence[Option] = ()
    example: str = "--shape 2,50,8,128"  # small, for the tests
    cube: bool = False  # uses the cube unit


@dataclass(frozen=True)
class Modelled:
    """A `profile` at a model's sizes: a row of the tables that timing/figures.py prints."""

    operator: str
    shape: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    share: float = 0  # of the bound, which the tests require at 2048 tokens in bfloat16
    share_on: Mapping[str, float] = field(default_factory=dict)  # where a chip differs
    swept: bool = False  # the tests require the default plan to be near the best of a sweep

    def __str__(self) -> str:
        words = [key if value is True else value for key, value in self.options.items()]
        return ", ".join([self.operator, *(word for word in words if isinstance(word, str))])


Sized = Callable[[str, int], Call]  # of a dtype and a count n


@dataclass(frozen=True)
class Spec:
    kernels: Mapping[str, Kernel] = field(default_factory=dict)  # every schema of the family

    # Through MindSpore, so public functions only.
    # For `selftest`, by dtype: awkward sizes, large enough for several threads, cores and tiles.
    samples: Callable[[str], list[Call]] = lambda _: []
    # For tests/ops, by label: tiny, with n, which may be 0, in an axis that changes between batches.
    small: Mapping[str, Sized] = field(default_factory=dict)
    # For tests/ops: ranks and lengths that are easily overlooked.
    unusual: Callable[[], list[Call]] = list

    # For tests/kernels, which launches the kernels itself.
    # By label: n independent rows along the first axis, of some 4000 elements each.
    large: Mapping[str, Sized] = field(default_factory=dict)
    # Any call that the family takes, of up to some 100,000 elements.
    random: Callable[[Random], Call] | None = None
    # Whether the CPU kernels write large outputs around the cache.
    streams: bool = False

    rows: Sequence[Row] = ()
    targets: Sequence[Target] = ()
    memory_targets: Sequence[Target] = ()  # for these, the memory of `own` over `other`'s is at most `needed`

    profiled: Mapping[str, Profiled] = field(default_factory=dict)
    modelled: Callable[[Model, int], Iterable[Modelled]] = lambda _model, _tokens: ()
