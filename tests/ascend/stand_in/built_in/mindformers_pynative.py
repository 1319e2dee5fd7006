"""What mindformers' PyNative trainer and its DeepSeek models launch beyond the graph models."""

import numpy as np

from ..aclnn import binary, define, unary
from ..values import FLOATS, checked_indices
from .aclnn_basics import along, sigmoid


def histogram(x, bins, least, most):
    return np.histogram(x, bins, (least, most))[0]


def put(x, indices, values, accumulate):
    index = tuple(map(checked_indices, indices, x.shape))
    if accumulate:
        np.add.at(x, index, values)
    else:
        x[index] = values
    return x


def scatter_value(x, axis, indices, value, reduction):
    if reduction != 0:
        raise NotImplementedError("the stand-in has only reduce 0, which replaces")
    x[along(x, axis, indices)] = value
    return x


def normal(x, mean, deviation, seed, offset):
    """The same numbers for the same seed and offset, but not the chip's."""
    return np.random.default_rng([seed, offset]).normal(mean, deviation, x.shape)


def softplus(x, beta, threshold):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def softplus_backward(dy, x, beta, threshold):
    return dy * np.where(beta * x > threshold, 1, sigmoid(beta * x))


unary("Sign", np.sign, (*FLOATS, "int64", "int32", "bool"))
binary("FloorDivides", np.floor_divide)
define(
    "Addcmul", "tensor tensor tensor scalar out", lambda x, first, second, scale: x + scale * first * second
)
define(
    "Histc",
    "tensor int scalar scalar out",
    histogram,
    ("float32", "float16", "int64", "int32", "int8", "uint8"),
)
define("IndexPutImpl", "inout tensors tensor bool unused", put)
define("InplaceNormal", "inout float float int int", normal)
define("InplaceScatterValue", "inout int tensor scalar int", scatter_value)
define("ScatterValue", "tensor int tensor scalar int out", scatter_value)
define("Roll", "tensor ints ints out", np.roll)
define("Softplus", "tensor scalar scalar out", softplus, FLOATS)
define("SoftplusBackward", "tensor tensor scalar scalar out", softplus_backward, FLOATS)
define(
    "ThresholdBackward", "tensor tensor scalar out", lambda dy, x, threshold: np.where(x > threshold, dy, 0)
)
