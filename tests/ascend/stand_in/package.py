"""Builds what `ms-custom-ops build-ascend` would install, from the definitions in op_host."""

import json
from pathlib import Path

from ms_custom_ops.backends import ascend_build, ascend_package

from . import kernels, libraries

ROOT = Path(__file__).parents[3]
CANN_HEADERS = ROOT / "op_impl/emulator/cann"


def build_op_host(cann):
    project = cann / "project"
    ascend_build.write_project(project, None)
    sources = [word for file in sorted(project.glob("op_host/*.cpp")) for word in ("-include", file)]
    flags = ["-std=c++11", f"-I{CANN_HEADERS}", f"-I{project}/op_kernel"]
    compiled = cann / "op_build.o"
    libraries.compile_cpp(*flags, *sources, "-c", "-xc++", CANN_HEADERS / "op_build.h", "-o", compiled)
    libraries.compile_cpp(compiled, "-o", cann / "op_build")


def ops_info(definition):
    info = {}
    for role in ("input", "output"):
        for index, param in enumerate(definition[role + "s"]):
            info[f"{role}{index}"] = {
                "name": param["name"],
                "paramType": param["kind"],
                "dtype": ",".join(param["dtypes"]),
                "format": ",".join("ND" for _ in param["dtypes"]),
            }
    if definition["attrs"]:
        info["attr"] = {"list": ",".join(attr["name"] for attr in definition["attrs"])}
    for attr in definition["attrs"]:
        info["attr_" + attr["name"]] = {"paramType": "required", "type": attr["type"], "value": "all"}
    return info


def aclnn_kinds(definition):
    attrs = [attr["type"].replace("float", "double") for attr in definition["attrs"]]
    return ["tensor"] * len(definition["inputs"]) + attrs + ["out"] * len(definition["outputs"])


def install(cann):
    """Into the folder that MS_CUSTOM_OPS_HOME names."""
    definitions = {definition["name"]: definition for definition in kernels.op_build(cann)}
    info = ascend_package.ops_info(ascend_package.location(), "ascend910b")
    library = ascend_package.location() / ascend_package.ACLNN_LIBRARY
    for file in (info, library):
        file.parent.mkdir(parents=True, exist_ok=True)
    info.write_text(json.dumps({name: ops_info(definition) for name, definition in definitions.items()}))
    functions = [
        libraries.aclnn_functions("aclnn" + name, aclnn_kinds(definition), generated=True)
        for name, definition in definitions.items()
    ]
    libraries.link(library, "".join(functions), f"-L{cann}/lib64", "-lascendcl")
