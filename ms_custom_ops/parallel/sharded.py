"""`mco.sharded`: our functions under MindSpore's semi_auto_parallel, on each device's part of the tensors."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops
from mindspore.parallel import Layout

from .._mindspore import AtCompileTime, splits_graphs
from ..backends import choice
from ..runtime.axes import Axes, Local, rules
from ..runtime.spelled_out import spell_out
from .layouts import group_along, mesh_of, output_layouts

Shape = tuple[int, ...]


def sharded(
    function: Callable[..., Any],
    in_layouts: Sequence[Layout | None],
    out_layouts: Sequence[Layout] | None = None,
) -> nn.Cell:
    """One of our functions, or a `functools.partial` of one, for a graph under semi_auto_parallel.

    `in_layouts` has a layout for each tensor of the call, in the order of the function's arguments. The
    results are split as the inputs imply, or else moved to `out_layouts`.
    """
    return Sharded(function, in_layouts, out_layouts)


class Sharded(nn.Cell):
    def __init__(self, function: Any, in_layouts: Any, out_layouts: Any) -> None:
        super().__init__()
        plan = _Plan(function, in_layouts, out_layouts)
        self.function, self.options = plan.function, plan.options
        self.choose = AtCompileTime("shard", plan.eagerly, plan.in_graph)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        whole = self.function(*args, **self.options, **kwargs)
        values = args + tuple(kwargs.values())
        split, places, moves = self.choose(tuple(kwargs.keys()), whole, *values)
        if split is None:
            return whole
        parts = split(*[values[place] for place in places])  # nothing reads `whole`, so a graph drops it
        if moves is None:
            return parts
        if isinstance(parts, tuple):
            return tuple([moves[index](parts[index]) for index in range(len(parts))])
        return moves[0](parts)


class _Plan:
    """Checks a call against the function's axes, and makes the operators that a parallel graph needs."""

    def __init__(self, function: Any, in_layouts: Any, out_layouts: Any) -> None:
        self.function, self.options = function, {}
        if isinstance(function, functools.partial) and not function.args:
            self.function, self.options = function.func, function.keywords
        if self.function not in rules:
            names = ", ".join(sorted(known.__name__ for known in rules))
            raise TypeError(
                f"sharded: function is {function!r}, whose splits cannot be checked. It needs to be one of "
                f"{names}, or a functools.partial of one with keywords. For a layer, pass its tensors to these."
            )
        self.in_layouts = _layouts("in_layouts", in_layouts)
        self.out_layouts = None if out_layouts is None else _layouts("out_layouts", out_layouts)

    def eagerly(self, keywords: tuple[str, ...], _whole: Any, *values: Any) -> tuple[None, None, None]:
        shapes = {place: x.shape for place, x in enumerate(values) if isinstance(x, Tensor)}
        self._check(keywords, values, shapes)
        return None, None, None

    def in_graph(self, keywords: Any, whole: Any, *values: Any) -> tuple[Any, Any, Any]:
        shapes = {
            place: tuple(x["shape"])
            for place, x in enumerate(values)
            if isinstance(x["dtype"], ms.dtype.TensorType)
        }
        axes, arguments, places, layouts = self._check(
            keywords["value"], [x["value"] for x in values], shapes
        )
        if not splits_graphs():
            return None, None, None
        constants = {name: x for name, x in arguments.items() if name not in places}
        constants["backend"] = respelled(constants["backend"])
        local = self._local(axes, tuple(places), constants)
        if axes.outputs == ("",):  # MindSpore's parallel pass crashes on a 0-d result
            local, layouts = _as_vector(local), (Layout(*mesh_of(layouts[0]))("None"),)
            split = on_parts(spell_out(local, len(places)), [1], whole["dtype"], self.in_layouts, layouts)
            return split, tuple(places.values()), (ops.ReduceSum().shard(((1,),)),)
        local_call = spell_out(local, len(places))
        split = on_parts(local_call, whole["shape"], whole["dtype"], self.in_layouts, layouts)
        if self.out_layouts is None:
            return split, tuple(places.values()), None
        several = len(layouts) > 1
        results = zip(*(whole[key] if several else [whole[key]] for key in ("shape", "dtype")), strict=True)
        moves = [
            on_parts(_same, shape, dtype, (layout,), (layout,))
            for (shape, dtype), layout in zip(results, self.out_layouts, strict=True)
        ]
        return split, tuple(places.values()), tuple(moves)

    def _local(self, axes: Axes, names: tuple[str, ...], constants: dict[str, Any]) -> Local:
        """What each device runs, on its parts of the tensors with these names."""
        if axes.on_parts is not None:
            layouts = dict(zip(names, self.in_layouts, strict=True))
            return axes.on_parts(functools.partial(group_along, axes, layouts), constants)
        function = self.function

        def local(tensors: tuple[Tensor, ...]) -> Any:
            return function(**{names[index]: tensors[index] for index in range(len(names))}, **constants)

        return local

    def _check(
        self, keywords: Sequence[str], values: Sequence[Any], shapes: dict[int, Shape]
    ) -> tuple[Axes, dict[str, Any], dict[str, int], tuple[Layout, ...]]:
        """The axes, all arguments by name, the tensors' places among `values` by name, and the results' layouts."""
        signature = inspect.signature(self.function)
        given = [*list(signature.parameters)[: len(values) - len(keywords)], *keywords]
        places = {name: given.index(name) for name in signature.parameters if name in given}
        tensors = {name: place for name, place in places.items() if place in shapes}
        arguments = {name: parameter.default for name, parameter in signature.parameters.items()}
        arguments |= self.options | {name: shapes.get(place, values[place]) for name, place in places.items()}

        caller = f"sharded {self.function.__name__}"
        if any(isinstance(value, Tensor) for value in self.options.values()):
            raise TypeError(
                f"{caller}: the partial holds a tensor. Pass it in the call, and give it a layout."
            )
        if len(self.in_layouts) != len(tensors):
            raise ValueError(
                f"{caller}: in_layouts has {len(self.in_layouts)} layouts, but needs one for each of "
                f"{', '.join(tensors)}"
            )
        rule = rules[self.function]
        axes = rule(arguments) if callable(rule) else rule
        inputs = {
            name: (arguments[name], layout) for name, layout in zip(tensors, self.in_layouts, strict=True)
        }
        layouts = output_layouts(caller, axes, inputs)
        if self.out_layouts is not None and list(map(_rank, self.out_layouts)) != list(map(_rank, layouts)):
            ranks = ", ".join(str(_rank(layout)) for layout in layouts)
            raise ValueError(f"{caller}: out_layouts needs a layout for each result, with {ranks} axes")
        return axes, arguments, tensors, layouts


def _layouts(argument: str, given: Any) -> tuple[Layout, ...]:
    if not isinstance(given, tuple | list) or not all(isinstance(each, Layout | None) for each in given):
        raise TypeError(
            f"sharded: {argument} is {given!r}, but needs to be a tuple of mindspore.parallel.Layout"
        )
    return tuple(layout for layout in given if layout is not None)


def _rank(layout: Layout) -> int:
    return len(layout.to_dict()["tensor_map"])


def respelled(backend: str | None) -> str | None:
    """Another name of the same backend, for the call on a device's parts.

    Without a gradient, MindSpore frees the graph of the whole call, and then reuses it for a call with equal arguments.
    """
    resolved = choice.resolve(backend)
    return "auto" if backend == resolved == "ascend" else resolved


def _same(x: Tensor) -> Tensor:
    return x


def _as_vector(local: Local) -> Local:
    def vector(tensors: tuple[Tensor, ...]) -> Tensor:
        return local(tensors).reshape(1)

    return vector


def on_parts(local: Any, shape: Any, dtype: Any, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> Any:
    """An operator that MindSpore splits as told, and only then replaces with `local`."""

    def whole_shape(*_: Any) -> Any:
        return shape

    def whole_dtype(*_: Any) -> Any:
        return dtype

    operator = ops.Morph(local, whole_shape, whole_dtype).add_prim_attr("self_define_shard", True)
    return operator.shard(tuple(inputs), tuple(outputs))
