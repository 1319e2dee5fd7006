"""Any function on each device's parts of its tensors, under semi_auto_parallel. It is not public.

Unlike `mco.sharded`, it cannot check that the layouts are right for the function.
"""

from collections.abc import Callable, Sequence
from typing import Any

import mindspore as ms
from mindspore import Tensor
from mindspore.parallel import Layout

from .._mindspore import AtCompileTime
from ..layers.base import OwnPrecision
from ..runtime.spelled_out import spell_out
from .sharded import on_parts, respelled

Layouts = Sequence[Layout] | Callable[[tuple[int, ...]], Layout]  # by position, or by each tensor's shape


class OnParts(OwnPrecision):
    """Arguments and results that are no tensors pass unchanged.

    `local` is what a device runs, if that is not the function itself.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Layouts,
        outputs: Layouts | None = None,
        *,
        local: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__()
        self.function = function

        def plan(keywords: Any, whole: Any, *values: Any) -> Any:
            return _plan(local or function, inputs, outputs or inputs, keywords["value"], whole, values)

        self.plan = AtCompileTime("plan_parts", _refuse_eager, plan)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        whole = self.function(*args, **kwargs)  # only its shapes are used, so a graph drops it
        values = args + tuple(kwargs.values())
        split, places, kept = self.plan(tuple(kwargs.keys()), whole, *values)
        if split is None:
            return whole
        parts = split(*[values[place] for place in places])
        if not isinstance(whole, tuple):
            return parts[0]
        return tuple([None if at is None else parts[at] for at in kept])


def _refuse_eager(*_: Any) -> None:
    raise RuntimeError("a model that `shard` has split runs only in a graph, under semi_auto_parallel")


def _plan(
    function: Any, inputs: Layouts, outputs: Layouts, keywords: Any, whole: Any, values: Any
) -> tuple[Any, tuple[int, ...], tuple[int | None, ...]]:
    """The operator, the places of its tensors among `values`, and the place of each result among its own."""
    several = isinstance(whole["dtype"], tuple | list)
    results = list(zip(*(whole[key] if several else [whole[key]] for key in ("shape", "dtype")), strict=True))
    places = tuple(at for at, x in enumerate(values) if isinstance(x["dtype"], ms.dtype.TensorType))
    made = tuple(at for at, (_, dtype) in enumerate(results) if isinstance(dtype, ms.dtype.TensorType))
    if not made:
        return None, (), ()
    first = len(values) - len(keywords)
    constants = [None if at in places else x["value"] for at, x in enumerate(values)]
    if "backend" in keywords:
        at = first + keywords.index("backend")
        constants[at] = respelled(constants[at])
    sources = tuple(places.index(at) if at in places else -1 for at in range(len(values)))

    def local(tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        given = [constants[at] if sources[at] < 0 else tensors[sources[at]] for at in range(len(sources))]
        result = function(*given[:first], **{keywords[at]: given[first + at] for at in range(len(keywords))})
        return tuple([result[at] for at in made]) if several else (result,)

    shapes = {at: tuple(results[at][0]) for at in made}
    layouts = _each(inputs, {at: tuple(values[at]["shape"]) for at in places}), _each(outputs, shapes)
    dtypes = tuple(results[at][1] for at in made)
    split = on_parts(spell_out(local, len(places)), tuple(shapes.values()), dtypes, *layouts)
    return split, places, tuple(made.index(at) if at in made else None for at in range(len(results)))


def _each(layouts: Layouts, shapes: dict[int, tuple[int, ...]]) -> list[Layout]:
    return [layouts(shape) if callable(layouts) else layouts[at] for at, shape in shapes.items()]
