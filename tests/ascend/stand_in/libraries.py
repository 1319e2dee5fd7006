"""Builds CANN's libraries: our C++, and a stub for everything else that MindSpore's plugin links to."""

import os
import re
import shlex
import subprocess
from importlib.util import find_spec
from pathlib import Path

from . import aclnn, built_in  # noqa: F401  (built_in fills aclnn)

HERE = Path(__file__).parent
MINDSPORE = Path(find_spec("mindspore").origin).parent / "lib"
PLUGIN = [
    file
    for pattern in (
        "*ge_backend*.so",
        "plugin/*ascend*.so*",
        "plugin/ascend/*.so",
        "plugin/ascend/*memory/**/*.so",
    )
    for file in MINDSPORE.glob(pattern)
]
PLUGIN_FOLDERS = sorted({file.parent for file in PLUGIN if "shmem" in file.parts})  # not on its own run path

LINKED = (
    r"_ZN?K?(2ge|3Adx|4gert|2fe|13error_message)|_ZT[IVS]N2ge|(_Z\d+)?(Dlog|CheckLog)"
    r"|acl|Hccl|hal|rt[A-Z]|Msprof|mm[A-Z]"
)
LOOKED_UP = rb"((?:acl(?!nn)|Hccl)\w+)\0"
STARTS_WORK = (
    r"^rt.*Launch|^aclrtLaunchKernel|Execute(V2|Async)?$|^Hccl(All|Reduce|Broadcast|Send|Recv)"
    r"|2ge7Session\d+(Add|Run)"
)
HOLDS_A_POINTER = r"_ZN2ge\d+(Operator|TensorDesc|Shape|Tensor|AscendString|Graph)C[12]E"
SYSTEM = r"lib(c|m|dl|rt|pthread|gomp|gcc_s|stdc\+\+|z|util)\.so|ld-linux|libpython"
OPENED = {
    "libacl_op_compiler.so",
    "libacl_tdt_channel.so",
    "libmsprofiler.so",
    "libnnopbase.so",
    "libhccl.so",
}

C_TYPES = {
    "int": "int64_t", "int32": "int32_t", "unused": "int32_t", "bool": "bool", "double": "double",
    "float": "float", "string": "const char*",
}  # fmt: skip


def compile_cpp(*words):
    subprocess.run([*shlex.split(os.environ.get("CXX") or "c++"), *words], check=True)


def object_file(source, folder):
    """With the string ABI of MindSpore's wheel. One file at a time, which ccache can keep."""
    target = folder / f"{source.stem}.o"
    compile_cpp("-c", "-fPIC", "-D_GLIBCXX_USE_CXX11_ABI=0", f"-I{HERE}", source, "-o", target)
    return target


def link(target, text, *words):
    """A library of `text`."""
    source = target.with_suffix(".cpp")
    source.write_text(f'#include "link.h"\nusing namespace stand_in;\nextern "C" {{\n{text}\n}}\n')
    compile_cpp("-shared", object_file(source, target.parent), *words, "-o", target)


def aclnn_functions(name, kinds, generated=False):
    """The two stages of an operator, as C++."""
    params = "".join(f"{C_TYPES.get(kind, 'Object*')} a{index}, " for index, kind in enumerate(kinds))
    arguments = ", ".join(f"a{index}" for index in range(len(kinds)))
    return f"""
int {name}GetWorkspaceSize({params}uint64_t* bytes, Executor** executor) {{
  return Prepare("{name}", {int(generated)}, {{{arguments}}}, bytes, executor);
}}
int {name}(void* at, uint64_t bytes, Executor* executor, void*) {{ return Launch(at, bytes, executor); }}"""


def stub(symbol):
    if re.search(STARTS_WORK, symbol):
        body = f'return StandInRefuse("{symbol}");'
    elif re.match(HOLDS_A_POINTER, symbol):
        body = "self[0] = self[1] = nullptr; return 0;"
    else:
        return f'long {symbol}() __attribute__((weak, alias("Succeed")));'
    return f"__attribute__((weak)) long {symbol}(void** self) {{ {body} }}"


def build(folder):
    folder.mkdir(parents=True, exist_ok=True)
    dynamic = subprocess.check_output(["readelf", "--wide", "--dynamic", "--dyn-syms", *PLUGIN], text=True)
    symbols = {name for name in re.findall(r" UND (\w+)$", dynamic, re.M) if re.match(LINKED, name)}
    symbols |= {name.decode() for file in PLUGIN for name in re.findall(LOOKED_UP, file.read_bytes())}
    stubs = "\n".join(
        ["int StandInRefuse(const char*);", "long Succeed() { return 0; }", *map(stub, sorted(symbols))]
    )
    builtins = "".join(aclnn_functions(name, builtin.kinds) for name, builtin in aclnn.OPERATORS.items())
    objects = [object_file(source, folder) for source in sorted(HERE.glob("*.cpp"))]
    link(folder / "libascendcl.so", stubs + builtins, *objects)

    # A symbol is found through any library that depends on the one that has it.
    link(folder / "libopapi.so", "", f"-L{folder}", "-Wl,--no-as-needed", "-lascendcl")
    shipped = {file.name for file in MINDSPORE.parent.rglob("*.so*")}
    for name in set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) - shipped | OPENED:
        if not re.match(SYSTEM, name) and not (folder / name).exists():
            (folder / name).symlink_to("libascendcl.so")
