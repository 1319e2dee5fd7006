"""Fused RoPE, SwiGLU, RMSNorm, attention and loss, with gradients, for training LLaMA models on MindSpore.

The public names are listed in `_exports.py`. They load on first use, since MindSpore takes seconds to import.
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from . import _requirements  # noqa: F401  (first: it explains an environment where the rest cannot work)
from .backends import ascend_package as _ascend_package

if TYPE_CHECKING:
    from ._exports import *  # noqa: F403

__version__ = "0.2.0"

_ascend_package.announce()

_SUBMODULES = {module.name for module in pkgutil.iter_modules(__path__)} - {"__main__"}  # noqa: F405
_NAMESAKE_OPERATORS = {
    "apply_rotary_pos_emb", "mla", "mla_preprocess", "quant_batch_matmul", "reshape_and_cache", "ring_mla",
    "trans_data",
}  # fmt: skip


def _load_exports() -> dict[str, Any]:
    module = importlib.import_module("._exports", __name__)
    exports = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    for name, value in {**exports, "__all__": sorted(exports)}.items():
        globals().setdefault(name, value)
    return globals()


def _find(name: str) -> Any:
    """Any unknown name loads all exports: a graph asks for `_`, and then reads this module's dictionary."""
    if name in _SUBMODULES:
        return importlib.import_module(f".{name}", __name__)
    if name in _load_exports():
        return globals()[name]
    message = f"module 'ms_custom_ops' has no attribute '{name}'"
    if name in _NAMESAKE_OPERATORS:
        message += (
            ". That operator belongs to mindspore-ai/ms_custom_ops, another project with the same import name. "
            "This is ms-custom-ops-llama, and the two cannot share an environment: "
            "`pip uninstall ms-custom-ops-llama`, then install the other."
        )
    raise AttributeError(message)


globals()["__getattr__"] = _find  # assigned so, type checkers still report misspelt names
globals()["__dir__"] = _load_exports
