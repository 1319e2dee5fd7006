"""Slices, reductions and data movement, by aclop."""

import numpy as np

from ..aclop import define
from ..values import checked_indices, sum_into_rows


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


def cumsum(x, axis, exclusive=False, reverse=False):
    axis = int(axis)
    sums = np.flip(np.flip(x, axis).cumsum(axis), axis) if reverse else x.cumsum(axis)
    return sums - x if exclusive else sums


define("StridedSlice", strided_slice)
define("StridedSliceGrad", strided_slice_grad)
define("UnsortedSegmentSum", lambda x, rows, count, **_: sum_into_rows(x, rows, int(count)))
define("ReduceMean", reduction(np.mean))
define("ReduceMax", reduction(np.max))
define("ReduceSum", reduction(np.sum))
define("ZerosLike", np.zeros_like)
define("OnesLike", np.ones_like)
define("Fill", lambda shape, value: np.full(shape, value))
define("Range", np.arange)
define("Pack", lambda *parts, axis, **_: np.stack(parts, axis))
define("Unpack", lambda x, axis, **_: tuple(np.moveaxis(x, axis, 0)))
define("AddN", lambda *terms, **_: sum(terms))
define("ScatterNdUpdate", scatter_update)
define("Cummax", lambda x, dim: cummax(x, dim))
define("RealDiv", np.divide)
define("Identity", np.asarray)
define("GatherV2", gather)
define("Split", lambda axis, x, num_split: tuple(np.split(x, num_split, int(axis))))
define("Cast", lambda x, **_: x)
define("Cumsum", cumsum)
define("GetNext", lambda *columns, **_: columns)  # which channels.cpp hands it
define("InitData", lambda: ())  # the channel exists already
