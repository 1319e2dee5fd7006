"""FlashAttentionScore's layout SBH, in which the manual has H = N * D. It runs as BSND, on views."""

import numpy as np

from ..aclnn import OPERATORS, Builtin
from . import flash_attention  # noqa: F401  (it defines the two operators)


def as_bsnd(arguments, place):
    """`place` is that of inputLayout, which follows headNum. Only q, k, v and their like have three axes."""
    if arguments[place] != "SBH":
        return arguments
    heads = arguments[place - 1]
    kv_heads = heads * arguments[1].shape[2] // arguments[0].shape[2]
    # Values may have narrower heads, so each tensor's place says how many it has: k and v, then dk and dv.
    is_gradient = place > 15
    of_keys = (1, 2, len(arguments) - 3, len(arguments) - 2) if is_gradient else (1, 2)

    def convert(index, x):
        if not (isinstance(x, np.ndarray) and x.ndim == 3):
            return "BSND" if index == place else x
        count = kv_heads if index in of_keys else heads
        return x.reshape(*x.shape[:2], count, x.shape[2] // count).swapaxes(0, 1)

    return [convert(*each) for each in enumerate(arguments)]


class AlsoSBH(Builtin):
    def prepare(self, arguments):
        return super().prepare(as_bsnd(arguments, self.kinds.index("string")))

    def launch(self, arguments):
        super().launch(as_bsnd(arguments, self.kinds.index("string")))


for name in ("aclnnFlashAttentionScore", "aclnnFlashAttentionScoreGrad"):
    OPERATORS[name] = AlsoSBH(**vars(OPERATORS[name]))
