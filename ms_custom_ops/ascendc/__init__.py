"""Run, check and profile your own Ascend C kernel on the emulator, with no NPU."""

from .arguments import Output, Placeholder
from .kernel import Kernel, load
from .project import Project, load_project

__all__ = ["Kernel", "Output", "Placeholder", "Project", "load", "load_project"]
