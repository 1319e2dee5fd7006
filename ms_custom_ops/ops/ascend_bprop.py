"""On Ascend, attributes are arguments after the tensors, so a bprop receives them too."""

from typing import Any

from mindspore import ops

from ..backends.primitive import Bprop
from .staging import in_graph


def with_attribute_arguments(bprop: Bprop, tensors: int, attrs: tuple[Any, ...]) -> Bprop:
    """Adapt a bprop that takes only the tensors. A graph refuses `*args` there, hence one function per length."""

    def call(inputs: tuple[Any, ...], out: Any, dout: Any) -> tuple[Any, ...]:
        unused = [ops.composite.zeros_like(value) if in_graph() else None for value in inputs[tensors:]]
        return bprop(*inputs[:tensors], out, dout) + tuple(unused)

    def two(a: Any, b: Any, out: Any, dout: Any) -> Any:
        return call((a, b), out, dout)

    def three(a: Any, b: Any, c: Any, out: Any, dout: Any) -> Any:
        return call((a, b, c), out, dout)

    def four(a: Any, b: Any, c: Any, d: Any, out: Any, dout: Any) -> Any:
        return call((a, b, c, d), out, dout)

    def seven(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, out: Any, dout: Any) -> Any:
        return call((a, b, c, d, e, f, g), out, dout)

    def eight(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any, out: Any, dout: Any) -> Any:
        return call((a, b, c, d, e, f, g, h), out, dout)

    def nine(
        a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any, i: Any, out: Any, dout: Any
    ) -> Any:
        return call((a, b, c, d, e, f, g, h, i), out, dout)

    adapters: dict[int, Bprop] = {2: two, 3: three, 4: four, 7: seven, 8: eight, 9: nine}
    return adapters[tensors + len(attrs)]
