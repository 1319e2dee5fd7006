"""`attention` in place of mindone's eager attention, wherever the two give the same.

mindone hands each layer a mask to add to the scores, and what it holds differs by family and by call. In
PyNative mode its values decide (masks.py). A graph that branched on them in each layer would take minutes to
compile. There, the model's trunk tells the layers when it was given nothing that could change the mask.
"""

from collections.abc import Callable
from typing import Any

from mindspore import Tensor, nn, ops

from ...ops.attention.function import attention
from ...runtime.staging import AtCompileTime, at_compile_time, in_graph
from ..rules import is_untouched
from . import masks
from .families import Family


def forward(eager: Callable[..., Any], family: Family, backend: str | None) -> Callable[..., Any]:
    """Takes what `eager`, mindone's function, takes. It gives no weights."""
    windowed = family.windowed

    def attend(
        q: Tensor, k: Tensor, v: Tensor, scale: float, window: Any, cap: Any, documents: Any
    ) -> Tensor:
        mixed = attention(
            q,
            k,
            v,
            scale=scale,
            window=window,
            softcap=cap,
            segments=documents,
            layout="BHSD",
            backend=backend,
        )
        return ops.transpose(mixed, (0, 2, 1, 3))

    def fused(
        module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, scaling: float, dropout: float, softcap: Any = None,
        **options: Any,
    ) -> Any:  # fmt: skip
        window = module.config.sliding_window if windowed and _slides(module) else None
        if dropout == 0 and q.dtype == k.dtype and q.dtype == v.dtype:
            if in_graph():
                if "mco_plain_mask" in options:  # mindone passes the trunk's keywords on
                    return attend(q, k, v, scaling, window, softcap, None), None
            else:
                found = masks.describe(mask, q, k, window)
                if found and found.real is None:
                    return attend(q, k, v, scaling, window, softcap, found.documents), None
                if found and softcap is None:  # a cap would also cap the bias
                    wide_q, wide_k, wide_v = masks.with_key_bias(q, k, v, found.real)
                    mixed = attend(wide_q, wide_k, wide_v, scaling, window, None, found.documents)
                    return mixed[..., : q.shape[3]], None
        return eager(module, q, k, v, mask, scaling=scaling, dropout=dropout, softcap=softcap)[0], None

    return fused


def _slides(module: Any) -> bool:
    """Gemma 3's attention knows. Gemma 2's does not, and there every second layer slides."""
    return module.is_sliding if hasattr(module, "is_sliding") else module.layer_idx % 2 == 0


def _hands_on_its_mask(trunk: Any) -> bool:
    home = trunk._unfused_class.__module__
    return all(type(layer).__module__ == home and is_untouched(layer, layer) for layer in trunk.layers)


@at_compile_time
def _is_watched(cell: Any) -> bool:
    """A view is only ever called for a cell that is not."""
    return isinstance(cell, nn.Cell) and not is_untouched(cell, cell)


_is_stock = AtCompileTime("is_stock", lambda _: False, lambda trunk: _hands_on_its_mask(trunk["value"]))


def construct(self: Any, *args: Any, **kwargs: Any) -> Any:
    """The kernel never has the weights. So it runs only when a decoder layer says that nobody wants them."""
    if "output_attentions" in kwargs and not kwargs["output_attentions"] and not _is_watched(self):
        return self._without_weights(*args, **kwargs)
    return self._with_weights(*args, **kwargs)


def trunk_construct(self: Any, *args: Any, **kwargs: Any) -> Any:
    plain = len(args) < 2 and _is_stock(self)
    for name in ("attention_mask", "past_key_values", "cache_position", "block_tables"):
        plain = plain and (name not in kwargs or kwargs[name] is None)
    if plain:
        return self._unfused_construct(*args, mco_plain_mask=True, **kwargs)
    return self._unfused_construct(*args, **kwargs)
