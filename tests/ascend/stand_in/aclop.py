"""The built-in operators that MindSpore launches by CANN's older route, by their types in CANN's graphs."""

import numpy as np

from .values import ANY, checked_indices, read, require_dtype, sum_into_rows, write


def strided_index(begin, end, strides, masks):
    def has(mask, axis):
        return masks.get(mask + "_mask", 0) >> axis & 1

    def entry(axis, start, stop, step):
        if has("ellipsis", axis):
            return ...
        if has("new_axis", axis):
            return None
        if has("shrink_axis", axis):
            return start
        return slice(None if has("begin", axis) else start, None if has("end", axis) else stop, step)

    return tuple(entry(axis, *bounds) for axis, bounds in enumerate(zip(begin, end, strides, strict=True)))


def strided_slice(x, begin, end, strides, **masks):
    return x[strided_index(begin, end, strides, masks)]


def strided_slice_grad(shape, begin, end, strides, dy, **masks):
    dx = np.zeros(shape)
    dx[strided_index(begin, end, strides, masks)] = dy
    return dx


def gather(x, indices, axis, batch_dims=0, negative_index_support=False):
    if batch_dims:
        raise NotImplementedError("the stand-in lacks batch_dims")
    length = x.shape[int(axis)]
    indices = np.where(indices < 0, indices + length, indices) if negative_index_support else indices
    return np.take(x, checked_indices(indices, length), int(axis))


def scatter_update(x, indices, updates, **_):
    x[tuple(map(checked_indices, np.moveaxis(indices, -1, 0), x.shape))] = updates
    return x


def cummax(x, axis):
    largest = np.maximum.accumulate(x, axis)
    places = np.indices(x.shape)[axis]
    return largest, np.maximum.accumulate(np.where(x == largest, places, 0), axis)


def reduction(function):
    def formula(x, axes, keep_dims=False, noop_with_empty_axes=True):
        return function(
            x, tuple(np.ravel(axes)) or (() if noop_with_empty_axes else None), keepdims=keep_dims
        )

    return formula


FORMULAS = {
    "StridedSlice": strided_slice,
    "StridedSliceGrad": strided_slice_grad,
    "UnsortedSegmentSum": lambda x, rows, count, **_: sum_into_rows(x, rows, int(count)),
    "ReduceMean": reduction(np.mean),
    "ReduceMax": reduction(np.max),
    "ReduceSum": reduction(np.sum),
    "ZerosLike": np.zeros_like,
    "OnesLike": np.ones_like,
    "Fill": lambda shape, value: np.full(shape, value),
    "Range": np.arange,
    "Pack": lambda *parts, axis, **_: np.stack(parts, axis),
    "Unpack": lambda x, axis, **_: tuple(np.moveaxis(x, axis, 0)),
    "AddN": lambda *terms, **_: sum(terms),
    "ScatterNdUpdate": scatter_update,
    "Cummax": lambda x, dim: cummax(x, dim),
    "RealDiv": np.divide,
    "Identity": np.asarray,
    "GatherV2": gather,
    "Split": lambda axis, x, num_split: tuple(np.split(x, num_split, int(axis))),
    "Cast": lambda x, **_: x,
}


def run(name, inputs, attributes, outputs):
    if name not in FORMULAS:
        raise NotImplementedError(f"the stand-in lacks this aclop operator, with attributes {attributes}")
    for tensor in inputs + outputs:
        if isinstance(tensor, np.ndarray):
            require_dtype(tensor, ANY)
    write(outputs, FORMULAS[name](*read(inputs), **attributes))
