"""What `selftest`, `bench`, `profile` and the generic tests know of the operators.

Each module here whose name has no leading underscore describes one family in its `SPEC`. It imports MindSpore and
PyTorch inside functions only, because `--help` needs neither and the benchmark keeps them in separate processes.
A family's module has, as rms_norm.py shows:

- a float64 formula for each kernel, which returns `Expected` values with their error bounds;
- a subclass of `Call` (see _call.py) for each public function, with its PyTorch form;
- a function that makes such calls on seeded data;
- `SPEC` (see _spec.py), which lists the kernels, and the calls to test, to time and to profile.
"""

from ._call import DTYPES, Call, Launch, expected, normal
from ._discovery import kernels_by_name, specs_by_family
from ._llama import MODELS
from ._spec import Kernel, Modelled, Option, Profiled, Row, Spec, Target, Tensor

__all__ = [
    "DTYPES",
    "MODELS",
    "Call",
    "Kernel",
    "Launch",
    "Modelled",
    "Option",
    "Profiled",
    "Row",
    "Spec",
    "Target",
    "Tensor",
    "expected",
    "families",
    "kernels",
    "normal",
    "rows",
]


def families() -> dict[str, Spec]:
    return specs_by_family()


def rows() -> list[Row]:
    return [row for spec in families().values() for row in spec.rows]


def kernels() -> dict[str, Kernel]:
    return kernels_by_name()
