"""What `mint`'s dropout launches. A mask has a bit for each element, set if it is kept, padded to 128 bits."""

import math

import numpy as np

from .. import aclnn
from ..values import FLOATS


def check_mask(elements, p, mask):
    if not 0 <= p <= 1:
        raise ValueError(f"the probability is {p}")
    if mask.dtype != np.uint8 or mask.size != math.ceil(elements / 128) * 16:
        raise ValueError(f"a mask of {mask.size} {mask.dtype} does not fit {elements} elements")


def generate(shape, p, seed, offset):
    """The same bits for the same seed and offset, though not a chip's."""
    draws = np.random.default_rng([seed % 2**64, offset]).random(math.ceil(math.prod(shape) / 128) * 128)
    return np.packbits(draws >= p, bitorder="little")


def apply(x, mask, p):
    kept = np.unpackbits(mask, count=x.size, bitorder="little").reshape(x.shape)
    return x * kept / (1 - p) if p < 1 else np.zeros_like(x)


aclnn.define(
    "DropoutGenMaskV2",
    "ints double int int unused out",
    generate,
    check=lambda shape, p, _seed, _offset, _dtype, mask: check_mask(math.prod(shape), p, mask),
)
aclnn.define(
    "DropoutDoMask",
    "tensor tensor double out",
    apply,
    FLOATS,
    lambda x, mask, p, _: check_mask(x.size, p, mask),
)
