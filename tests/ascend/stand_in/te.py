"""CANN's Python packages, as mocks. MindSpore imports `te` first, then many others, and calls none here."""

import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from unittest import mock

__path__ = []
version = SimpleNamespace(version="8.2.0", __sys_version__="8.2.0")


class MockPackages:
    def find_spec(self, name, *_):
        if name.split(".")[0] in ("te", "tbe", "topi", "impl", "hccl"):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return mock.MagicMock(__path__=[], __spec__=spec, sys_version=version)

    def exec_module(self, module):
        pass


sys.meta_path.append(MockPackages())
