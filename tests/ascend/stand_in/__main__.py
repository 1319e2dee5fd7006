"""Builds the stand-in in a folder, for this Python's MindSpore and this checkout's operators."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from ms_custom_ops.backends import ascend_package

from . import libraries, package

TBE = "opp/built-in/op_impl/ai_core/tbe"


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def write_environment(cann):
    variables = {
        "ASCEND_HOME_PATH": cann,
        "ASCEND_OPP_PATH": cann / "opp",
        "MS_CUSTOM_OPS_HOME": cann / "home",
        "LD_LIBRARY_PATH": ":".join(map(str, [cann / "latest/lib64", *libraries.PLUGIN_FOLDERS])),
        "PYTHONPATH": f"{cann / TBE}:{package.ROOT}",
        "MS_DEV_GRAPH_KERNEL_FLAGS": "--opt_level=0",  # O1 would fuse built-ins into code for the chip
        "GLOG_v": 3,  # MindSpore warns at length of a missing driver
    }
    lines = [f"export {name}={shlex.quote(str(value))}\n" for name, value in variables.items()]
    write(cann / "set_env.sh", "".join(lines))
    write(cann / "device", f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -m {__package__}.device\n")
    (cann / "device").chmod(0o755)
    write(cann / TBE / "te.py", Path(__file__).with_name("te.py").read_text())
    (cann / TBE / "config/ascend910b").mkdir(parents=True, exist_ok=True)
    (cann / "opp_kernel").mkdir(exist_ok=True)
    (cann / "latest").symlink_to(".")
    os.environ["MS_CUSTOM_OPS_HOME"] = str(variables["MS_CUSTOM_OPS_HOME"])


def share(folder, link):
    """Keeps the user's compiled eager module, which takes half a minute to build."""
    link.parent.mkdir()
    if folder != link.resolve():
        folder.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)


def main(folder):
    cann = Path(folder).absolute() / "cann"
    eager_modules = (ascend_package.home() / "eager").resolve()
    shutil.rmtree(cann, ignore_errors=True)
    write_environment(cann)
    share(eager_modules, cann / "home/eager")
    libraries.build(cann / "lib64")
    package.build_op_host(cann)
    package.install(cann)
    print(f"To use it: . {cann}/set_env.sh")


if __name__ == "__main__":
    main(*sys.argv[1:])
