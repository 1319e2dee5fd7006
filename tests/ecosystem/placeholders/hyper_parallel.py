"""In place of a package that mindformers imports, but uses only in parallel PyNative jobs. Every name is empty."""

import sys
from importlib.machinery import ModuleSpec


def _names(module):
    def make(name):
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(module).setdefault(name, type(name, (), {"__init__": lambda *_, **__: None}))

    return make


class _Submodules:
    def find_spec(self, name, *_):
        return ModuleSpec(name, self, is_package=True) if name.startswith(f"{__name__}.") else None

    def create_module(self, _):
        return None

    def exec_module(self, module):
        module.__getattr__ = _names(module)


__path__ = []
__getattr__ = _names(sys.modules[__name__])
sys.meta_path.append(_Submodules())
