"""Arithmetic, reductions, products and data movement, by aclnn."""

import operator

import numpy as np

from ..aclnn import binary, define, unary
from ..values import FLOATS, checked_indices, sum_into_rows

SIGNED = (*FLOATS, "int64", "int32", "int8")


def reduction(name, function, extra=""):
    def formula(x, axes, keep):
        return function(x, tuple(axes) if axes and x.ndim else None, keepdims=bool(keep))

    define(name, f"tensor ints bool {extra} out", formula)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu_and_slope(x):
    """The tanh form."""
    scale, cubic = np.sqrt(8 / np.pi), 0.044715
    s = sigmoid(scale * (x + cubic * x**3))
    return x * s, s + x * s * (1 - s) * scale * (1 + 3 * cubic * x**2)


def log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def divide(x, y, rounding):
    return (np.asarray, np.trunc, np.floor)[rounding](x / y)


def take(x, axis, indices):
    return np.take(x, checked_indices(indices, x.shape[axis]), axis)


def along(x, axis, indices):
    """The index of x that Gather and Scatter use."""
    index = list(np.indices(indices.shape))
    index[axis] = checked_indices(indices, x.shape[axis])
    return tuple(index)


def scatter_add(x, axis, indices, terms):
    np.add.at(x, along(x, axis, indices), terms[tuple(map(slice, indices.shape))])
    return x


def cut(x, starts, ends, axes, steps):
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(*bounds)
    return x[tuple(index)]


def one_hot(indices, count, on, off, axis):
    return np.moveaxis(np.where(indices[..., None] == np.arange(count), on, off), -1, axis)


def pad(x, widths, value):
    """A negative width cuts."""
    pairs = np.reshape([*widths, *[0] * (2 * x.ndim - len(widths))], (-1, 2))[::-1]
    kept = tuple(slice(max(-a, 0), length + min(b, 0)) for (a, b), length in zip(pairs, x.shape, strict=True))
    return np.pad(x[kept], np.maximum(pairs, 0), constant_values=value)


def embedding_backward(dy, rows, count, padding, _scale_by_frequency):
    return sum_into_rows(dy * (rows != padding)[..., None], rows, count)


def sort(x, axis, descending, count=None):
    order = np.argsort(-x if descending else x, axis, kind="stable")
    order = np.take(order, range(count or x.shape[axis]), axis)
    return np.take_along_axis(x, order, axis), order


def search_sorted(ordered, values, right, sorter):
    if ordered.ndim != 1 or sorter is not None:
        raise NotImplementedError("the stand-in searches only one row that is already sorted")
    return np.searchsorted(ordered, values, "right" if right else "left")


def same_dtype(*arguments):
    if len({x.dtype for x in arguments[:2]}) > 1:
        raise TypeError("the operands differ in dtype")


unary("Abs", np.abs)
unary("BitwiseNot", np.invert, ("int64", "int32", "int8", "uint8", "bool"))
unary("Cos", np.cos)
unary("Exp", np.exp, (*FLOATS, "int64", "bool"))
unary("Gelu", lambda x: gelu_and_slope(x)[0], FLOATS)
unary("IsFinite", np.isfinite)
unary("Log", np.log)
unary("LogicalNot", np.logical_not)
unary("Max", np.max)
unary("Neg", np.negative, SIGNED)
unary("Reciprocal", lambda x: 1 / x)
unary("Relu", lambda x: np.maximum(x, 0), SIGNED)
unary("Round", np.round, (*FLOATS, "int64", "int32"))
unary("Rsqrt", lambda x: 1 / np.sqrt(x))
unary("Sigmoid", sigmoid, FLOATS)
unary("Silu", lambda x: x * sigmoid(x), FLOATS)
unary("Sin", np.sin)
unary("Sqrt", np.sqrt)
unary("Tanh", np.tanh)

binary("BitwiseAndTensor", operator.and_, ("int64", "int32", "int8", "uint8", "bool"))
binary("BitwiseOrTensor", operator.or_, ("int64", "int32", "int8", "uint8", "bool"))
binary("Div Divs", np.divide)
binary("EqTensor EqScalar", np.equal)
binary("FloorDivide", np.floor_divide)
binary("GeluBackward", lambda dy, x: dy * gelu_and_slope(x)[1], FLOATS)
binary("GeTensor GeScalar", np.greater_equal)
binary("GtTensor GtScalar", np.greater)
binary("LeTensor LeScalar", np.less_equal)
binary("LogicalAnd", np.logical_and)
binary("LogicalOr", np.logical_or)
binary("LtTensor LtScalar", np.less)
binary("Maximum", np.maximum)
binary("Minimum", np.minimum)
binary("Mul Muls", np.multiply)
binary("NeTensor NeScalar", np.not_equal)
binary("PowTensorTensor PowTensorScalar PowScalarTensor", np.power)
binary("RemainderTensorTensor RemainderTensorScalar", np.remainder, (*FLOATS, "int64", "int32"))
binary("SigmoidBackward", lambda dy, y: dy * y * (1 - y), FLOATS)
binary("SiluBackward", lambda dy, x: dy * sigmoid(x) * (1 + x * sigmoid(-x)), FLOATS)
binary("TanhBackward", lambda dy, y: dy * (1 - y * y), FLOATS)

define("Add Adds", "tensor tensor scalar out", lambda x, y, alpha: x + alpha * y)
define("Sub Subs", "tensor tensor scalar out", lambda x, y, alpha: x - alpha * y)
define("Rsubs", "tensor scalar scalar out", lambda x, y, alpha: y - alpha * x)
define("InplaceAdd InplaceAdds", "inout tensor scalar", lambda x, y, alpha: x + alpha * y)
define("DivMod DivMods", "tensor tensor int32 out", divide)
define("Clamp ClampTensor", "tensor tensor tensor out", np.clip)
define("SWhere", "tensor tensor tensor out", np.where, ("bool", "uint8"))
define("Sum", "tensors out", sum, (*FLOATS, "int32", "int8", "uint8"))

reduction("All", np.all)
reduction("Amax", np.max)
reduction("Amin", np.min)
reduction("Any", np.any)
reduction("Mean", np.mean, "unused")
reduction("ReduceSum", np.sum, "unused")
define("ArgMax", "tensor int unused out", np.argmax)
define("SearchSorted", "tensor tensor unused bool tensor out", search_sorted)
define("Sort", "tensor unused int bool out out", sort)
define("Cumsum", "tensor int unused out", np.cumsum)
define("MaxDim", "tensor int unused out out", lambda x, axis: (x.max(axis), x.argmax(axis)))
define("Softmax", "tensor int out", lambda x, axis: np.exp(log_softmax(x, axis)), FLOATS)
define("LogSoftmax", "tensor int out", log_softmax, FLOATS)
define(
    "SoftmaxBackward",
    "tensor tensor int out",
    lambda dy, y, axis: y * (dy - (dy * y).sum(axis, keepdims=True)),
    FLOATS,
)
define(
    "LogSoftmaxBackward",
    "tensor tensor int out",
    lambda dy, y, axis: dy - np.exp(y) * dy.sum(axis, keepdims=True),
    FLOATS,
)

define("Matmul Mm BatchMatMul", "tensor tensor out unused", np.matmul, FLOATS, same_dtype)
define(
    "Addmm",
    "tensor tensor tensor scalar scalar out unused",
    lambda bias, x, y, beta, alpha: beta * bias + alpha * (x @ y),
    FLOATS,
)

define("Arange", "scalar scalar scalar out", np.arange)
define("Cast", "tensor unused out", np.asarray)
define("InplaceCopy InplaceFillScalar InplaceFillTensor", "inout tensor", np.full_like)
define("InplaceOne", "inout", np.ones_like)
define("InplaceZero", "inout", np.zeros_like)
define(
    "InplaceMaskedFillScalar InplaceMaskedFillTensor",
    "inout tensor tensor",
    lambda x, mask, value: np.where(mask, value, x),
    (*SIGNED, "bool"),
)
define("OneHot", "tensor int32 tensor tensor int out", one_hot, ("int64", "int32", "uint8"))
define("Tril", "tensor int out", np.tril)
define("Triu", "tensor int out", np.triu)

define("Cat", "tensors int out", np.concatenate)
define("ConstantPadNd", "tensor ints scalar out", pad)
define("Expand", "tensor ints out", lambda x, shape: x * np.ones(np.abs(shape), x.dtype))
define("Permute", "tensor ints out", np.transpose)
define("Repeat", "tensor ints out", np.tile)
define("RepeatInterleaveIntWithDim", "tensor int int unused out", np.repeat)
define("Slice", "tensor int int int int out", lambda x, axis, a, b, step: cut(x, [a], [b], [axis], [step]))
define("SliceV2", "tensor ints ints ints ints out", cut)
define(
    "SplitTensor",
    "tensor int int outs",
    lambda x, size, axis: tuple(np.split(x, range(size, x.shape[axis], size), axis)),
)
define(
    "SplitWithSize",
    "tensor ints int outs",
    lambda x, sizes, axis: tuple(np.split(x, np.cumsum(sizes)[:-1], axis)),
)
define("Stack", "tensors int out", np.stack)

define("Embedding", "tensor tensor out", lambda table, rows: take(table, 0, rows))
define("EmbeddingDenseBackward", "tensor tensor int int bool out", embedding_backward, FLOATS)
define("Gather", "tensor int tensor out", lambda x, axis, indices: x[along(x, axis, indices)])
define("GatherV2 IndexSelect", "tensor int tensor out", take)
define("Index", "tensor tensors out", lambda x, indices: x[tuple(indices)])
define("ScatterAdd", "tensor int tensor tensor out", scatter_add)
