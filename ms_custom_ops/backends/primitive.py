"""`ops.Custom` primitives over the native libraries."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mindspore import ops

from . import library

Bprop = Callable[..., tuple[Any, ...]]


class Primitive(ops.Custom):
    """An AOT operator whose shapes the library's `<symbol>InferShape` infers, dynamic ones too."""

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
        several = len(out_dtypes) > 1
        super().__init__(
            f"{path}:{symbol}", None, tuple(out_dtypes) if several else out_dtypes[0], "aot", bprop
        )
        self.add_prim_attr("reg_op_name", symbol)
        self.add_prim_attr("multi_output", several)
        # A graph gives operators with equal attributes one bprop, so all that a bprop depends on is here.
        for (name, _), value in zip(schema.attrs, attrs, strict=True):
            self.add_prim_attr(name, value)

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
