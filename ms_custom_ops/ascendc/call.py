"""One call of a project's operator: from Python's arguments to op_host's, and on to the kernel's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the name bfloat16)
import numpy as np

from .arguments import Output, Placeholder, array_of, dtype_of
from .definition import Definition, Port


def _word(port: Port, tensor: Any) -> str:
    array = array_of(tensor)
    if port.valued and isinstance(array, Placeholder):
        raise TypeError(f"op_host reads the values of {port.name}, so it cannot be a Placeholder")
    values = f" ={array.tobytes().hex()}" if port.valued else ""
    return f"{dtype_of(array)} {' '.join(map(str, array.shape))}{values};"


def _tensors(port: Port, arg: Any) -> list[Any]:
    """Each argument is a list here: of none, of one, or of a dynamic parameter's tensors."""
    if arg is None and port.kind == "required":
        raise TypeError(f"{port.name} is required")
    if arg is None:
        return []
    if isinstance(arg, list | tuple) != (port.kind == "dynamic"):
        wanted = "a list of NumPy arrays" if port.kind == "dynamic" else "a NumPy array"
        raise TypeError(f"{port.name} takes {wanted}, not {type(arg).__name__}")
    tensors = [
        np.asarray(x) if isinstance(x, np.generic) else x for x in (arg if port.kind == "dynamic" else [arg])
    ]
    for array in map(array_of, tensors):
        if not isinstance(array, np.ndarray | Placeholder):
            raise TypeError(f"{port.name} takes NumPy arrays, not {type(array).__name__}")
        if dtype_of(array) != _dtype(tensors):
            raise TypeError(
                f"{port.name} mixes {_dtype(tensors)} and {dtype_of(array)}, but a list has one dtype"
            )
    return tensors


def _dtype(tensors: Sequence[Any] | None) -> str | None:
    return dtype_of(array_of(tensors[0])) if tensors else None


class Call:
    """Arguments come as in CANN's C interface: the inputs, and then any outputs that the caller supplies."""

    def __init__(self, definition: Definition, args: Sequence[Any], named: Mapping[str, Any]) -> None:
        self.definition = definition
        names = [port.name for port in definition.inputs + definition.outputs]
        if len(args) > len(names):
            raise TypeError(
                f"{definition.name} takes {len(names)} tensors ({', '.join(names)}), not {len(args)}"
            )
        given = dict(zip(names, args, strict=False))
        known = [*names, *(attribute.name for attribute in definition.attributes)]
        for name in named:
            if name not in known:
                raise TypeError(f"{definition.name} has no argument {name}, only {', '.join(known)}")
            if name in given:
                raise TypeError(f"{name} is given twice")
        given |= named
        self.inputs = [_tensors(port, given.get(port.name)) for port in definition.inputs]
        # An output that has an input's name is that input, changed in place. None is one that we are to make.
        self.outputs = [
            _tensors(port, given[port.name]) if port.name in given else None for port in definition.outputs
        ]
        self._attributes = [attribute.word(given.get(attribute.name)) for attribute in definition.attributes]
        self._builds = definition.builds_for(self._dtypes())

    def _dtypes(self) -> list[str | None]:
        return [_dtype(tensors) for tensors in [*self.inputs, *self.outputs]]

    def _input(self, name: str) -> list[Any]:
        return self.inputs[[port.name for port in self.definition.inputs].index(name)]

    def _count(self, port: Port) -> int:
        """Of an output that we make. A list is as long as the one that it follows, or as the first."""
        if port.kind != "dynamic":
            return 1
        lists = [other.name for other in self.definition.inputs if other.kind == "dynamic"]
        if not port.shape_of and not lists:
            raise TypeError(
                f"the length of the list {port.name} is unknown: pass its arrays, as {port.name}=[...]"
            )
        return len(self._input(port.shape_of or lists[0]))

    def _to_infer(self, port: Port, column: int) -> str:
        dtypes = {build[column] for build in self._builds}
        for what, is_known in [
            ("shape", port.shape_of or self.definition.infers_shapes),
            ("dtype", len(dtypes) == 1 or self.definition.infers_dtypes),
        ]:
            if not is_known:
                raise TypeError(
                    f"{self.definition.name} has no {what} inference: pass its output too, as {port.name}=..."
                )
        dtype = dtypes.pop() if len(dtypes) == 1 else "?"
        if port.shape_of:
            return "".join(_word(port, Placeholder(x.shape, dtype)) for x in self._input(port.shape_of))
        return f"{dtype} ?;" * self._count(port)

    def words(self) -> Iterator[str]:
        """For op_build."""
        for port, tensors in zip(self.definition.inputs, self.inputs, strict=True):
            yield "".join(_word(port, tensor) for tensor in tensors)
        yield from self._attributes
        for index, (port, given) in enumerate(zip(self.definition.outputs, self.outputs, strict=True)):
            if given is None:
                yield self._to_infer(port, len(self.inputs) + index)
            else:
                yield "".join(_word(port, tensor) for tensor in given)

    def make_outputs(self, planned: Sequence[tuple[list[int], str]]) -> None:
        """Those that the caller left out. They are placeholders if an input is one."""
        has_data = not any(isinstance(x, Placeholder) for tensors in self.inputs for x in tensors)
        remaining = iter(planned)
        for index, (port, given) in enumerate(zip(self.definition.outputs, self.outputs, strict=True)):
            own = [next(remaining) for _ in range(self._count(port) if given is None else len(given))]
            if given is None:
                self.outputs[index] = [_new_output(port, shape, dtype, has_data) for shape, dtype in own]
        self._builds = self.definition.builds_for(self._dtypes())

    def macros(self) -> dict[str, str]:
        """Those that CANN defines for the build."""
        ports = self.definition.inputs + self.definition.outputs
        macros: dict[str, str] = {}
        for port, dtype in zip(ports, self._builds[0], strict=True):
            macros |= {f"DTYPE_{port.name.upper()}": dtype, f"FORMAT_{port.name.upper()}": "FORMAT_ND"}
        return macros

    def tensor_arguments(self) -> list[Any]:
        """The kernel's. An input is read-only, unless it is an output too or the operator has none."""
        written = {id(array_of(x)) for tensors in self.outputs for x in tensors or ()}
        inputs = [
            [x if id(x) in written or not self.outputs else _read_only(x) for x in tensors]
            for tensors in self.inputs
        ]
        ports = self.definition.inputs + self.definition.outputs
        return [
            _as_given(port, tensors) for port, tensors in zip(ports, [*inputs, *self.outputs], strict=True)
        ]

    def results(self) -> list[Any]:
        return [
            _as_given(port, [array_of(x) for x in tensors or ()])
            for port, tensors in zip(self.definition.outputs, self.outputs, strict=True)
        ]


def _as_given(port: Port, tensors: list[Any] | None) -> Any:
    return None if not tensors else tensors if port.kind == "dynamic" else tensors[0]


def _new_output(port: Port, shape: list[int], dtype: str, has_data: bool) -> Any:
    if min(shape, default=0) < 0:
        raise ValueError(
            f"shape inference gives {port.name} the shape {shape}: pass an array, as {port.name}=..."
        )
    array = np.zeros(shape, dtype) if has_data else Placeholder(tuple(shape), dtype)
    if port.initial and isinstance(array, np.ndarray):
        array.view(f"u{array.itemsize}")[...] = int(port.initial) % 256**array.itemsize
    return array if port.initial or port.computed_shape else Output(array)


def _read_only(tensor: Any) -> Any:
    if not isinstance(tensor, np.ndarray):
        return tensor
    view = np.asarray(tensor, order="C").view()
    view.flags.writeable = False
    return view
