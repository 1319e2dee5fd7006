"""Refuses an import that is meant for another package, or after which MindSpore would fail obscurely."""

import sys
import traceback

import numpy

# These import `ms_custom_ops` to learn whether mindspore-ai/ms_custom_ops is installed, and then call it.
_USERS_OF_THE_NAMESAKE = ("mindformers", "vllm_mindspore")


def _importer() -> str | None:
    """The top-level package whose code is importing this one."""
    modules = (frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(sys._getframe()))
    packages = (name.partition(".")[0] for name in modules)
    return next((name for name in packages if name not in (__package__, "importlib")), None)


if _importer() in _USERS_OF_THE_NAMESAKE:
    raise ModuleNotFoundError(
        f"No module named 'ms_custom_ops' for {_importer()}, which means mindspore-ai/ms_custom_ops. "
        "The package installed under that name is another project, ms-custom-ops-llama.",
        name="ms_custom_ops",
    )
if sys.platform != "linux":
    raise ImportError(
        f"ms_custom_ops needs Linux, as MindSpore's custom operators do; this is {sys.platform}. "
        "Use a Linux container, a virtual machine or WSL."
    )
if int(numpy.__version__.split(".")[0]) >= 2:
    raise ImportError(
        f"ms_custom_ops needs NumPy 1, because MindSpore's operators fail with NumPy {numpy.__version__}. "
        "Run: pip install 'numpy<2'"
    )
