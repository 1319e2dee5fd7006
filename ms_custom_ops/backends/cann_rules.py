"""What CANN and MindSpore require of a schema that has an Ascend C kernel.

On an NPU host, a breach of these rules fails the build of every operator, or gives wrong results.
"""

import keyword
import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .library import Schema

# CANN generates a C++ function, a Python function and macros from the names. These are taken there.
_IN_CPP = re.compile(
    r"workspaceSize|executor(Space)?|nnopExecutor|timeStamp|(dfx|tiling)Id|opType|(input|output|attr)Desc|tmp\d+"
    r"|supportList|auto|bool|case|char|const|default|delete|do|double|float|inline|int|long|new|operator"
    r"|register|short|signed|static|switch|template|this|union|unsigned"
)
_IN_PYTHON = {"arg", "attr", "impl_mode", "kernel_name", "options", "os", "re", "src", *keyword.kwlist}
_FORMATS = {"all", "cn", "max", "md", "nc", "nd", "null", "reserved"}

_MOST_TENSORS = 10  # MindSpore sorts CANN's table by name, which puts input10 before input2
_MOST_FLOATS, _MOST_OTHERS = 8, 30  # arguments that op_impl/common/aot/aclnn_call.cpp can pass


def require(schema: "Schema") -> None:
    if "ascend" in schema.backends and (faults := "; ".join(_faults(schema))):
        raise RuntimeError(f"the schema of {schema.name} cannot work on an NPU: {faults}")


def _faults(schema: "Schema") -> Iterator[str]:
    yield from _name_faults(schema)
    yield from _count_faults(schema)
    if schema.lists:
        yield from _list_faults(schema)


def _camel_case(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def _name_faults(schema: "Schema") -> Iterator[str]:
    # CANN's tools and MindSpore find the files from the symbol, each by a rule of its own.
    if not re.fullmatch(r"([a-z]{2,}\d*_)*[a-z]+\d*", schema.name):
        yield "each word of its name needs to be letters and then digits, with two letters in all but the last"
    inputs, attrs, outputs = schema.inputs, [name for name, _ in schema.attrs], schema.cann_outputs
    generated = [_camel_case(name) for name in inputs + attrs]
    generated += [_camel_case(name) + "Out" for name in outputs] if len(outputs) > 1 else ["out"]
    for name, count in Counter(generated).items():
        if count > 1:
            yield f"CANN would give two arguments the name {name}"
    for name in sorted(set(inputs) & set(outputs)):
        yield f"{name} is also an output, which CANN would then leave out of the call"
    taken = [*filter(_IN_CPP.fullmatch, generated), *_IN_PYTHON.intersection(attrs)]
    for name in sorted({*taken, *_FORMATS.intersection(inputs + outputs)}):
        yield f"the name {name} is taken in the code that CANN generates"


def _count_faults(schema: "Schema") -> Iterator[str]:
    inputs, outputs = len(schema.inputs), len(schema.cann_outputs)
    if not schema.outputs:
        yield "it needs an output"
    if max(inputs, outputs) > _MOST_TENSORS:
        yield f"with more than {_MOST_TENSORS} inputs or outputs, MindSpore would mix up their dtypes"
    floats = sum(kind == "float" for _, kind in schema.attrs)
    if floats > _MOST_FLOATS or inputs + len(schema.attrs) - floats + outputs > _MOST_OTHERS:
        yield f"a launch takes at most {_MOST_FLOATS} float attributes and {_MOST_OTHERS} other arguments"


def _list_faults(schema: "Schema") -> Iterator[str]:
    """MindSpore sets a launch's addresses by number. It counts a list as one, and CANN counts its members.

    They agree only on the tensors before the first list, and on lists.
    """
    if schema.inputs[-len(schema.lists) :] != schema.lists:
        yield "an input that is no list follows a list, so its address would land on a member of that list"
    if any(len(set(call[len(schema.inputs) :])) > 1 for call in schema.dtypes):
        yield "its outputs reach CANN as one list, so they need one dtype"
    if schema.attrs[:1] != [["count", "int"]]:
        yield "it has lists, so its first attribute needs to be the int `count`"
