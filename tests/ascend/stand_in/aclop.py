"""How a built-in operator of CANN's older route is defined, by its type in CANN's graphs."""

import numpy as np

from .values import ANY, read, require_dtype, write

OPERATORS = {}


def define(name, formula, updated=0):
    """`formula` takes the inputs, then the attributes by name. Its first `updated` results also replace inputs."""
    OPERATORS[name] = formula, updated


def run(name, inputs, attributes, outputs):
    if name not in OPERATORS:
        raise NotImplementedError(f"the stand-in lacks this aclop operator, with attributes {attributes}")
    for tensor in inputs + outputs:
        if isinstance(tensor, np.ndarray):
            require_dtype(tensor, ANY)
    formula, updated = OPERATORS[name]
    write(outputs, formula(*read(inputs), **attributes))
    for tensor, output in zip(inputs[:updated], outputs, strict=False):
        tensor[...] = output
