"""FlashAttentionScore's layout SBH, in which the manual has H = N * D. It runs as BSND, on views."""

import numpy as np

from ..aclnn import OPERATORS, Builtin
from . import flash_attention  # noqa: F401  (it defines the two operators)


def as_bsnd(arguments, place):
    """`place` is that of inputLayout, which follows headNum. Only q, k, v and their like have three axes."""
    if arguments[place] != "SBH":
        return arguments
    width = arguments[0].shape[2] // arguments[place - 1]

    def convert(x):
        packed = isinstance(x, np.ndarray) and x.ndim == 3
        return x.reshape(*x.shape[:2], x.shape[2] // width, width).swapaxes(0, 1) if packed else x

    return [*map(convert, arguments[:place]), "BSND", *map(convert, arguments[place + 1 :])]


class AlsoSBH(Builtin):
    def prepare(self, arguments):
        return super().prepare(as_bsnd(arguments, self.kinds.index("string")))

    def launch(self, arguments):
        super().launch(as_bsnd(arguments, self.kinds.index("string")))


for name in ("aclnnFlashAttentionScore", "aclnnFlashAttentionScoreGrad"):
    OPERATORS[name] = AlsoSBH(**vars(OPERATORS[name]))
