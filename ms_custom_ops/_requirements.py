"""Refuses, at import, an environment in which MindSpore would fail obscurely later."""

import sys

import numpy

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
