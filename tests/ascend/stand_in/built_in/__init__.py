"""CANN's built-in operators, in NumPy. Each module here adds some, with `aclnn.define` or `aclop.define`."""

import importlib
import pkgutil

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{module.name}", __name__)
