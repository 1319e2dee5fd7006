"""What CANN and MindSpore require of a schema that has an Ascend C kernel. Neither reports a breach in time."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .library import Schema


def faults(schema: "Schema") -> Iterator[str]:
    yield from _name_faults(schema)
    if schema.lists:
        yield from _list_faults(schema)


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in others)


def _name_faults(schema: "Schema") -> Iterator[str]:
    """CANN generates one C++ function from the names. If that does not compile, no operator installs."""
    outputs = schema.cann_outputs
    given = [*schema.inputs, *(name for name, _ in schema.attrs)]
    generated = [*map(_camel_case, given)]
    generated += [_camel_case(name) + "Out" for name in outputs] if len(outputs) > 1 else ["out"]
    for name, count in Counter(generated).items():
        if count > 1:
            yield f"CANN would give two arguments the name {name}"
    for name in sorted(set(given) & set(outputs)):
        yield f"{name} is also an output, which CANN would then leave out of the call"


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
