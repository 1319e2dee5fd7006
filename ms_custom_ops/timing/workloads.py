"""The launches that each name of `ms-custom-ops profile` stands for, from the families' specs."""

import math
from dataclasses import dataclass
from typing import Any

from ms_custom_ops import specs
from ms_custom_ops.timing.native import Call, Tensor

MOST_ELEMENTS = 2**32

OPERATORS = {name: each for spec in specs.families().values() for name, each in spec.profiled.items()}
OPTIONS = {option.name: option for each in OPERATORS.values() for option in each.options}


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


@dataclass(init=False)
class Workload:
    """An operator, its first input, and values for some of OPTIONS."""

    operator: str
    shape: tuple[int, ...]
    dtype: str
    options: dict[str, Any]

    def __init__(self, operator: str, shape: tuple[int, ...], dtype: str = "float16", **options: Any) -> None:
        self.operator, self.shape, self.dtype = operator, shape, dtype
        self.options = {name: option.default for name, option in OPTIONS.items()} | options

    def __str__(self) -> str:
        return f"{self.operator} {list(self.shape)} {self.dtype}"

    def calls(self) -> list[Call]:
        if self.operator not in OPERATORS:
            raise ValueError(
                f"there is no operator '{self.operator}' to profile, only {', '.join(OPERATORS)}"
            )
        if not self.shape or min(self.shape) < 1:
            raise ValueError(f"the shape is {list(self.shape)}, but needs lengths of 1 or more")
        if math.prod(self.shape) > MOST_ELEMENTS:
            raise ValueError(
                f"the shape {list(self.shape)} is too large to trace: over {MOST_ELEMENTS} elements"
            )
        profiled = OPERATORS[self.operator]
        taken = {option.name: self.options[option.name] for option in profiled.options}
        for name, value in self.options.items():
            if name not in taken and value != OPTIONS[name].default:
                raise ValueError(f"{flag(name)} does not apply to {self.operator}")
        return [Call(*launch) for launch in profiled.launches(Tensor(self.shape, self.dtype), **taken)]

    def fused(self) -> "Workload":
        """The one launch that does this work."""
        name = self.operator.removesuffix("_unfused")
        return self if name == self.operator else Workload(name, self.shape, self.dtype)
