"""`ops.Custom` primitives over the native libraries."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mindspore import ops

from .. import _mindspore
from . import library

Bprop = Callable[..., tuple[Any, ...]]

# PyNative mode keeps some 30 KB for each primitive and set of shapes that it has launched, for good.
# It may do so for this many. Any others are set up again at each call.
KEPT_LAUNCHES = 512
_kept: set[tuple[Any, ...]] = set()


class Primitive(ops.Custom):
    """An AOT operator whose shapes the library's `<symbol>InferShape` infers, dynamic ones too.

    With no `out_dtypes`, `<symbol>InferType` infers those, so that a graph loaded from MindIR needs no Python.
    """

    takes_attributes = False  # as further arguments of a call

    def __init__(
        self,
        path: Path,
        symbol: str,
        schema: library.Schema,
        attrs: Sequence[float],
        out_dtypes: Sequence[Any],
        bprop: Bprop | None,
    ) -> None:
        check_path(path)
        self._arguments = (path, symbol, schema, attrs, out_dtypes, bprop)
        several = len(schema.outputs) > 1
        dtypes = None if not out_dtypes else tuple(out_dtypes) if several else out_dtypes[0]
        super().__init__(f"{path}:{symbol}", None, dtypes, "aot", bprop)
        self.add_prim_attr("reg_op_name", symbol)
        self.add_prim_attr("multi_output", several)
        # A graph gives operators with equal attributes one bprop, so all that a bprop depends on is here.
        for (name, _), value in zip(schema.attrs, attrs, strict=True):
            self.add_prim_attr(name, value)
        if schema.written:
            written = [name in schema.written for name in schema.arguments(schema.tensor_count(attrs))]
            _mindspore.declare_writes(self, written + [False] * len(attrs) * self.takes_attributes)

    def __call__(self, *args: Any) -> Any:
        """Only an eager call comes here."""
        launch = (id(self), *[getattr(x, "shape", None) for x in args])
        if len(_kept) < KEPT_LAUNCHES:
            _kept.add(launch)
        return ops.Custom.__call__(self if launch in _kept else self._forgetful, *args)

    @functools.cached_property
    def _forgetful(self) -> "Primitive":
        twin = type(self)(*self._arguments)
        _mindspore.keep_no_launches(twin)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Primitive":
        return self  # it has no state, and ops.Custom cannot be copied


def check_path(path: Path) -> None:
    """Explain the two kinds of library path that MindSpore refuses."""
    if ":" in str(path):
        raise RuntimeError(
            f"MindSpore cannot load a kernel library from a path with a colon: {path}. "
            "Install ms_custom_ops somewhere else."
        )
    allowed = os.environ.get("MS_CUSTOM_AOT_WHITE_LIST")
    if allowed is not None and not path.resolve().is_relative_to(Path(allowed).resolve()):
        raise RuntimeError(
            f"MS_CUSTOM_AOT_WHITE_LIST is '{allowed}', so MindSpore will not load {path}. "
            f"Unset it, or set it to one folder that holds that file, such as {path.parent}."
        )


def make_primitive(
    backend: str,
    schema: library.Schema,
    attrs: Sequence[float],
    out_dtypes: Sequence[Any],
    bprop: Bprop | None,
) -> Primitive:
    """The primitive of "cpu" or "emulator"."""
    return Primitive(library.load(backend).path, schema.symbol, schema, attrs, out_dtypes, bprop)
