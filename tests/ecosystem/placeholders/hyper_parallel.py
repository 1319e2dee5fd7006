"""In place of a package that mindformers imports. Every name is empty, but for what its trainer needs on one card."""

import contextlib
import functools
import sys
from importlib.machinery import ModuleSpec


def enable_mindspore_backward_compat():
    """From now on operators are recorded, and tensors have PyTorch's `backward` and `grad`."""
    from mindspore import _c_expression, nn
    from mindspore.graph.api import _pynative_executor

    def alias(name):
        return property(lambda x: getattr(x, name), lambda x, value: setattr(x, name, value))

    def backward(x, gradient):
        _c_expression.run_backward((x,), (gradient,), False, False, (), accumulate_grad=True)

    _pynative_executor.set_grad_flag(True)
    tensor = _c_expression.TensorPy
    tensor.grad, tensor.requires_grad, tensor.backward = alias("_grad"), alias("_requires_grad"), backward
    tensor.detach = lambda x: _c_expression.pyboost_detach(x)
    # The trainer is written for MindSpore 2.11. In 2.10, the weights would stay on the meta device.
    nn.Cell.to_empty = functools.partialmethod(nn.Cell.to_empty, device="Ascend")


_WORKING = {
    "SkipDTensorDispatch": lambda *_, **__: contextlib.nullcontext(),
    "enable_mindspore_backward_compat": enable_mindspore_backward_compat,
}


def _names(module):
    def make(name):
        if name.startswith("__"):
            raise AttributeError(name)
        empty = type(name, (), {"__init__": lambda *_, **__: None})
        return vars(module).setdefault(name, _WORKING.get(name, empty))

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
