"""What mindformers' models launch: the vendor's own fused kernels, and the routing of experts."""

import numpy as np

from .. import aclop
from ..aclnn import binary, define
from ..values import FLOATS, checked_indices
from .aclnn_basics import along, sigmoid, sort


def norm_dtypes(x, gamma, *_):
    if gamma.dtype not in (x.dtype, np.float32):
        raise TypeError("gamma needs to be float32, or of x's dtype")


def rms_norm(x, gamma, eps):
    rstd = 1 / np.sqrt((x * x).mean(-1, keepdims=True) + eps)
    return x * rstd * gamma, rstd


def rms_norm_grad(dy, x, rstd, gamma):
    normed, scaled = x * rstd, dy * gamma
    dx = (scaled - normed * (scaled * normed).mean(-1, keepdims=True)) * rstd
    return dx, (dy * normed).reshape(-1, gamma.size).sum(0)


def swiglu(x, axis):
    gate, up = np.split(x, 2, axis)
    return gate * sigmoid(gate) * up


def swiglu_grad(dy, x, axis):
    gate, up = np.split(x, 2, axis)
    silu = gate * sigmoid(gate)
    return np.concatenate([dy * up * (sigmoid(gate) + silu * sigmoid(-gate)), dy * silu], axis)


def rotate_halves(x, mode):
    if mode != 0:
        raise NotImplementedError("the stand-in has only mode 0, which pairs the two halves")
    first, second = np.split(x, 2, -1)
    return np.concatenate([-second, first], -1)


def rope_grad(dy, cos, sin, x, mode):
    dx = dy * cos - rotate_halves(dy * sin, mode)
    if x is None:
        return dx, None, None
    shared = tuple(axis for axis, length in enumerate(cos.shape) if length == 1)
    return dx, (dy * x).sum(shared), (dy * rotate_halves(x, mode)).sum(shared)


def index_add(x, axis, indices, terms, alpha):
    np.add.at(
        np.moveaxis(x, axis, 0), checked_indices(indices, x.shape[axis]), np.moveaxis(terms, axis, 0) * alpha
    )
    return x


def scatter(x, axis, indices, values, reduction):
    if reduction != 0:
        raise NotImplementedError("the stand-in has only reduce 0, which replaces")
    x[along(x, axis, indices)] = values[tuple(map(slice, indices.shape))]
    return x


def grouped_matmul(xs, weights, *rest):
    """`ends` is cumulative. Type 0 groups x's rows, and type 2 the axis that the product sums over."""
    *optional, ends, _split_item, group_type = rest
    if any(tensor is not None and tensor.size for each in optional for tensor in each or ()):
        raise NotImplementedError("the stand-in has no bias and no quantisation")
    (x,), (weight,) = xs, weights
    groups = [slice(start, end) for start, end in zip([0, *ends[:-1]], ends, strict=True)]
    if group_type == 2:
        return np.stack([x[:, group] @ weight[group] for group in groups])
    return np.concatenate([x[group] @ each for group, each in zip(groups, weight, strict=True)])


define("RmsNorm", "tensor tensor double out out", rms_norm, FLOATS, norm_dtypes)
define("RmsNormGrad", "tensor tensor tensor tensor out out", rms_norm_grad, FLOATS)
define("SwiGlu", "tensor int out", swiglu, FLOATS)
define("SwiGluGrad", "tensor tensor int out", swiglu_grad, FLOATS)
define(
    "RotaryPositionEmbedding",
    "tensor tensor tensor int out",
    lambda x, cos, sin, mode: x * cos + rotate_halves(x, mode) * sin,
    FLOATS,
)
define("RotaryPositionEmbeddingGrad", "tensor tensor tensor tensor int out out out", rope_grad, FLOATS)

binary("FmodScalar", np.fmod)
define("Topk", "tensor int int bool unused out out", lambda x, k, axis, largest: sort(x, axis, largest, k))
define("IndexAdd", "tensor int tensor tensor scalar out", index_add)
define("InplaceScatter", "inout int tensor tensor int", scatter)
define("GroupedMatmulV3", "tensors " * 7 + "tensor int int outs", grouped_matmul, FLOATS)

# MindSpore's own kernel. It is launched for each gradient, and raises one flag that starts out false.
define("AllFinite", "tensor inout", lambda x, flag: flag | ~np.isfinite(x).all(), FLOATS)
aclop.define("TensorMove", np.asarray)
aclop.define("Addcmul", lambda x, first, second, scale: x + first * second * scale)
