"""How a built-in aclnn operator is defined. One that `built_in` lacks is not in the library, and fails.

Arguments are those of CANN's headers, and the dtypes those that its manual gives for an Atlas A2.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .values import ANY, read, require_dtype, write


@dataclass
class Builtin:
    kinds: list[str]  # of the arguments; `out`, `outs` and `inout` are written, and `unused` is any number
    formula: Callable  # of the arguments that are read
    dtypes: tuple[str, ...]  # of the first tensor
    check: Callable | None  # of all arguments, at the first stage

    def prepare(self, arguments):
        flat = [x for given in arguments for x in (given if isinstance(given, list) else [given])]
        for index, tensor in enumerate(x for x in flat if isinstance(x, np.ndarray)):
            require_dtype(tensor, ANY if index else self.dtypes)
        if self.check:
            self.check(*arguments)
        return 0

    def launch(self, arguments):
        inputs, outputs = [], []
        for kind, value in zip(self.kinds, arguments, strict=True):
            if kind in ("out", "outs", "inout"):
                outputs += value if kind == "outs" else [value]
            if kind not in ("out", "outs", "unused"):
                inputs.append(read(value))
        if any(output is not None and output.size for output in outputs):
            write(outputs, self.formula(*inputs))


OPERATORS = {}


def define(names, kinds, formula, dtypes=ANY, check=None):
    for name in names.split():
        OPERATORS["aclnn" + name] = Builtin(kinds.split(), formula, dtypes, check)


def unary(name, formula, dtypes=ANY):
    define(name, "tensor out", formula, dtypes)


def binary(names, formula, dtypes=ANY):
    """The second operand is a tensor or a scalar: both are objects."""
    define(names, "tensor tensor out", formula, dtypes)
