"""The values of each emulated call, against NumPy. One kernel holds all the statements."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

from ms_custom_ops import ascendc
from ms_custom_ops.ascendc.source import DTYPES

N = 256  # elements of the sources a and b, and of the destination d
LANE = np.arange(N)

KERNEL = """
#include "kernel_operator.h"
using namespace AscendC;

constexpr uint32_t N = 256;
uint64_t kGaps[] = {0x5555555555555555, 0xF0};

template <class T, class U>
LocalTensor<T> As(const LocalTensor<U>& tensor) { return tensor.template ReinterpretCast<T>(); }

template <class T>
LocalTensor<T> Load(LocalMemAllocator<>& ub, GM_ADDR address) {
  GlobalTensor<T> from;
  from.SetGlobalBuffer(reinterpret_cast<T*>(address));
  const LocalTensor<T> to = ub.Alloc<T, N>();
  DataCopy(to, from, N);
  return to;
}

template <class T>
__ubuf__ T* Raw(const LocalTensor<T>& tensor) { return (__ubuf__ T*)tensor.GetPhyAddr(); }

template <class T, void (*kCall)(const LocalTensor<T>&, const LocalTensor<T>&, const T&, const int32_t&)>
void Through(const LocalTensor<T>& dst, const LocalTensor<T>& src, T scalar) { kCall(dst, src, scalar, N); }

#define CASE(number, D, T, ...)                                      \\
  if (which == number) {                                             \\
    [[maybe_unused]] const auto a = Load<T>(ub, x), b = Load<T>(ub, y); \\
    auto d = Load<D>(ub, z);                                         \\
    [[maybe_unused]] const auto work = ub.Alloc<T>(8 * N);           \\
    [[maybe_unused]] const auto bits = ub.Alloc<uint8_t>(N);         \\
    GlobalTensor<D> gm;                                              \\
    gm.SetGlobalBuffer(reinterpret_cast<D*>(z), N);                  \\
    PipeBarrier<PIPE_ALL>();                                         \\
    __VA_ARGS__;                                                     \\
    PipeBarrier<PIPE_ALL>();                                         \\
    DataCopy(gm, d, N);                                              \\
  }

__global__ __vector__ void run(GM_ADDR x, GM_ADDR y, GM_ADDR z, int which) {
  InitSocState();
  LocalMemAllocator<> ub;
  [[maybe_unused]] uint64_t kept;
%s
}
"""


class Case(NamedTuple):
    statement: str
    expected: object  # of a, b and d in 64 bits; a shorter result leaves the rest of d as it was
    source: str = "float32"
    result: str = ""
    rtol: float = 0


def join(*parts):
    return np.concatenate([np.ravel(part) for part in parts])


def softmax_with_statistics(x):
    most = x.max(1, keepdims=True)
    total = np.exp(x - most).sum(1, keepdims=True)
    return join(np.exp(x - most) / total, total.repeat(8), most.repeat(8))


LIBRARY = {
    **{
        name: getattr(np, name.lower())
        for name in ["Sin", "Cos", "Tan", "Sinh", "Cosh", "Log", "Log2", "Log10"]
    },
    **{name: getattr(np, name.lower()) for name in ["Sign", "Floor", "Ceil", "Round", "Trunc"]},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "Erfc": np.vectorize(math.erfc),
    "Lgamma": np.vectorize(math.lgamma),
    "Frac": lambda x: np.modf(x)[0],
    "FasterGelu": lambda x: x / (1 + np.exp(-1.702 * x)),
    "Exp<float, 10>": np.exp,
}


def packed(flags):
    return np.packbits(flags, bitorder="little")


def extremes(rows, pick, order):
    columns = {"v": np.take_along_axis(rows, pick(rows, 1)[:, None], 1)[:, 0], "i": pick(rows, 1) * 2.0**-149}
    return np.stack([columns[letter] for letter in order], 1)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


GAPS = np.tile(join(np.arange(64) % 2 == 0, np.arange(64) // 4 == 1), 2)
CLOSE = 1e-6
COMPARISONS = {
    "LT": np.less,
    "GT": np.greater,
    "EQ": np.equal,
    "LE": np.less_equal,
    "GE": np.greater_equal,
    "NE": np.not_equal,
}

CASES = [
    Case("Abs(d, a, 100)", lambda a, b, d: abs(a[:100])),
    Case("Exp(d, a, N)", lambda a, b, d: np.exp(a), rtol=CLOSE),
    Case("Abs(a, a, N); Ln(d, a, N)", lambda a, b, d: np.log(abs(a)), "float16", rtol=1e-3),
    Case("Abs(a, a, N); Sqrt(d, a, N)", lambda a, b, d: abs(a) ** 0.5, rtol=CLOSE),
    Case("Abs(a, a, N); Rsqrt(d, a, N)", lambda a, b, d: abs(a) ** -0.5, rtol=2e-3),
    Case("Reciprocal(d, a, N)", lambda a, b, d: 1 / a, rtol=2e-3),
    Case("Relu(d, a, N)", lambda a, b, d: a.clip(0), "int32"),
    Case("Not(d, a, N)", lambda a, b, d: ~a, "int16"),
    Case("Adds(d, a, half(3), N)", lambda a, b, d: a + 3, "float16"),
    Case("Muls(d, a, int16_t(1000), N)", lambda a, b, d: (a * 1000 + 2**15) % 2**16 - 2**15, "int16"),
    Case("Maxs(a, a, -1.0f, N); Mins(d, a, 2.0f, N)", lambda a, b, d: a.clip(-1, 2)),
    Case("LeakyRelu(d, a, 0.25f, N)", lambda a, b, d: np.where(a < 0, a / 4, a)),
    Case("ShiftLeft(d, a, 30u, N)", lambda a, b, d: a % 4 << 30, "uint32"),
    Case("ShiftLeft(d, a, 30, N)", lambda a, b, d: (a % 2 << 30) - (a < 0) * 2**31, "int32"),
    Case("ShiftRight(d, a, 2, N)", lambda a, b, d: a // 4, "int32"),
    Case("ShiftRight(d, a, 2, 64, 4, {}, true)", lambda a, b, d: (a + 2) // 4, "int32"),
    Case("Add(d, a, b, N)", lambda a, b, d: a + b, "int16"),
    Case("Sub(d, a, b, N)", lambda a, b, d: a - b, "float16"),
    Case("Mul(d, a, b, N)", lambda a, b, d: a * b),
    Case("Div(d, a, b, N)", lambda a, b, d: a / b),
    Case("Max(d, a, b, N)", lambda a, b, d: np.maximum(a, b)),
    Case("Min(d, a, b, N)", lambda a, b, d: np.minimum(a, b), "int32"),
    Case("And(d, a, b, N)", lambda a, b, d: a & b, "uint16"),
    Case("Or(d, a, b, N)", lambda a, b, d: a | b, "int16"),
    Case("AddRelu(d, a, b, N)", lambda a, b, d: (a + b).clip(0)),
    Case("SubRelu(d, a, b, N)", lambda a, b, d: (a - b).clip(0), "int16"),
    Case("Axpy(d, a, half(3), N)", lambda a, b, d: 3 * a + d, "float16", "float32"),
    Case("MulAddDst(d, a, b, 64, 4, {1, 1, 1, 8, 4, 4})", lambda a, b, d: a * b + d, "float16", "float32"),
    Case("FusedMulAdd(d, a, b, N)", lambda a, b, d: a * d + b),
    Case("MulAddRelu(d, a, b, N)", lambda a, b, d: (a * d + b).clip(0)),
    Case("FusedMulAddRelu(d, a, b, N)", lambda a, b, d: (a * d + b).clip(0)),
    Case("Duplicate(d, ToBfloat16(1.5f), 9)", lambda a, b, d: [1.5] * 9, "bfloat16"),
    Case("CreateVecIndex(d, -3, 200)", lambda a, b, d: LANE[:200] - 3, "int32"),
    Case("CreateVecIndex(d, 0.5f, 64, 4, 1, 8)", lambda a, b, d: LANE + 0.5),
    # The library
    Case("Sigmoid(d, a)", lambda a, b, d: sigmoid(a), rtol=CLOSE),
    Case("Silu(d, a, N)", lambda a, b, d: a * sigmoid(a), "float16", rtol=1e-3),
    Case("Tanh(d, a, bits, N)", lambda a, b, d: np.tanh(a), rtol=1e-5),
    Case("Erf(d, a, bits)", lambda a, b, d: [math.erf(x) for x in a], rtol=CLOSE),
    Case(
        "Gelu<float, true>(d, a, N)",
        lambda a, b, d: a / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (a + 0.044715 * a**3))),
        rtol=1e-5,
    ),
    # Masks and strides
    Case("Abs(d, a, 10, 4, {})", lambda a, b, d: np.where(LANE % 64 < 10, abs(a), d)),
    Case("Abs(d, a, uint64_t{0}, 4, {})", lambda a, b, d: d),
    Case("Add(d, a, b, kGaps, 2, {})", lambda a, b, d: np.where(GAPS, a + b, d), "float16"),
    Case(
        "Add(d, a, b, 64, 2, {1, 2, 0, 8, 1, 1})",
        lambda a, b, d: a[:128].reshape(8, 2, 8).swapaxes(0, 1) + b[:16].reshape(2, 1, 8),
    ),
    Case(
        "SetVectorMask<half>(kGaps[1], kGaps[0]); Abs<half, false>(d, a, MASK_PLACEHOLDER, 2, {})",
        lambda a, b, d: np.where(GAPS, abs(a), d),
        "float16",
    ),
    Case(
        "SetVectorMask<float>(3); ResetMask(); Abs<float, false>(d, a, MASK_PLACEHOLDER, 1, {})",
        lambda a, b, d: abs(a[:64]),
    ),
    Case("Abs(b, b, 3, 1, {}); Abs<float, false>(d, a, MASK_PLACEHOLDER, 1, {})", lambda a, b, d: abs(a[:3])),
    Case("SetMaskCount(); Abs(d, a, 70, 1, {1, 1, 8, 16})", lambda a, b, d: abs(join(a[:64], a[128:134]))),
    Case(
        "SetMaskCount(); SetVectorMask<float, MaskMode::COUNTER>(70); Adds<float, false>(d, a, 1.0f, 1)",
        lambda a, b, d: a[:70] + 1,
    ),
    Case("SetMaskCount(); SetMaskNorm(); Abs(d, a, 64, 2, {})", lambda a, b, d: abs(a[:128])),
    Case("SetMaskCount(); Abs(b, b, N); Abs(d, a, 64, 2, {})", lambda a, b, d: abs(a[:128])),
    # Casts
    Case("Cast(d, a, RoundMode::CAST_FLOOR, N)", lambda a, b, d: np.floor(a), "float32", "int64"),
    Case("Cast(d, a, RoundMode::CAST_RINT, N)", lambda a, b, d: np.rint(a)),
    Case("Cast(d, a, RoundMode::CAST_NONE, 32, 8, {1, 1, 4, 8})", lambda a, b, d: a, "int64", "int32"),
    Case(
        "Muls(a, a, 1000, N); Cast(d, a, RoundMode::CAST_NONE, N)",
        lambda a, b, d: (a * 1000).clip(-(2**15), 2**15 - 1),
        "int32",
        "int16",
    ),
    Case(
        "SetDeqScale(half(0.5)); Cast(d, a, RoundMode::CAST_NONE, N)",
        lambda a, b, d: a / 2,
        "int32",
        "float16",
    ),
    Case(
        "Muls(a, a, half(4), N); Cast(As<int4b_t>(bits), a, RoundMode::CAST_CEIL, N);"
        "Cast(d, As<int4b_t>(bits), RoundMode::CAST_NONE, N)",
        lambda a, b, d: np.ceil(4 * a).clip(-8, 7),
        "float16",
    ),
    Case("d.SetValue(0, ToFloat(a.GetValue(5)))", lambda a, b, d: a[5:6], "bfloat16", "float32"),
    # Comparisons
    *(
        Case(
            f"Compare(d, a, b, CMPMODE::{mode}, N)",
            lambda a, b, d, holds=holds: packed(holds(a, b)),
            "float16",
            "uint8",
        )
        for mode, holds in COMPARISONS.items()
    ),
    Case(
        "Compare(d, a, b, CMPMODE::EQ, 1, 2, {1, 1, 1, 8, 8, 0})",
        lambda a, b, d: packed(a[:128] == np.tile(b[:64], 2)),
        "int32",
        "uint8",
    ),
    Case(
        "CompareScalar(d, a, 1.0f, CMPMODE::GE, 64, 4, {})",
        lambda a, b, d: packed(a >= 1),
        "float32",
        "uint8",
    ),
    Case(
        "Compare(a, b, CMPMODE::LT, 128, {}); GetCmpMask(d)",
        lambda a, b, d: packed((a < b)[:128]),
        "float16",
        "uint8",
    ),
    Case(
        "Compares(bits, a, 0.0f, CMPMODE::GT, N); Select(d, bits, b, 7.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 250)",
        lambda a, b, d: np.where(a > 0, b, 7)[:250],
    ),
    Case(
        "Compares(bits, a, 0.0f, CMPMODE::GT, N); Select(d, bits, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 9, 4, {})",
        lambda a, b, d: np.where(LANE % 64 < 9, np.where(a > 0, a, b), d),
    ),
    Case(
        "Compares(bits, a, 0.0f, CMPMODE::GT, N); Select(d, bits, a, b, SELMODE::VSEL_CMPMASK_SPR, N)",
        lambda a, b, d: np.where(np.tile(a[:64] > 0, 4), a, b),
    ),
    Case(
        "Compares(bits, a, 0.0f, CMPMODE::GT, N); SetCmpMask(bits);"
        "Select<float, SELMODE::VSEL_CMPMASK_SPR>(d, a, b, 1, {})",
        lambda a, b, d: np.where(a > 0, a, b)[:64],
    ),
    # Reductions
    Case("PairReduceSum(d, a, 4, 64, 1, 1, 8)", lambda a, b, d: a.reshape(-1, 2).sum(1)),
    Case("ReducePairElem<ReduceType::SUM>(d, a, 6, 1, 1, 1, 8)", lambda a, b, d: a[:6].reshape(-1, 2).sum(1)),
    Case("BlockReduceSum(d, a, 4, 64, 1, 1, 8)", lambda a, b, d: a.reshape(-1, 8).sum(1)),
    Case("BlockReduceMax(d, a, 2, 128, 1, 1, 8)", lambda a, b, d: a.reshape(-1, 16).max(1), "float16"),
    Case("BlockReduceMin(d, a, 1, 12, 1, 1, 8)", lambda a, b, d: [a[:8].min(), a[8:12].min()]),
    Case(
        "SetMaskCount(); ReduceDataBlock<ReduceType::SUM>(d, a, 72, 1, 1, 1, 8)",
        lambda a, b, d: a[:72].reshape(-1, 8).sum(1),
    ),
    Case("WholeReduceSum(d, a, kGaps, 4, 1, 1, 8)", lambda a, b, d: a[::2].reshape(4, -1).sum(1)),
    Case("WholeReduceMax(d, a, 64, 4, 1, 1, 8)", lambda a, b, d: extremes(a.reshape(4, -1), np.argmax, "vi")),
    Case(
        "WholeReduceMin(d, a, 64, 4, 1, 1, 8, ReduceOrder::ORDER_INDEX_VALUE)",
        lambda a, b, d: extremes(a.reshape(4, -1), np.argmin, "iv"),
    ),
    Case(
        "ReduceRepeat<ReduceType::MAX>(d, a, 64, 4, 1, 1, 8, ReduceOrder::ORDER_ONLY_INDEX)",
        lambda a, b, d: extremes(a.reshape(4, -1), np.argmax, "i"),
    ),
    Case(
        "ReduceSum(d, a, work, 250); d.SetValue(1, GetAccVal<float>()); d.SetValue(2, GetReduceRepeatSumSpr<float>())",
        lambda a, b, d: [a[:250].sum()] * 3,
    ),
    Case("ReduceSum(d, a, work, 10, 4, 8)", lambda a, b, d: a.reshape(4, -1)[:, :10].sum()),
    Case("ReduceMax(d, a, work, 250, true)", lambda a, b, d: extremes(a[None, :250], np.argmax, "vi")),
    Case("ReduceMin(d, a, work, 64, 4, 8, true)", lambda a, b, d: extremes(a[None], np.argmin, "vi")),
    Case("ReduceMin(d, a, a, N)", lambda a, b, d: a.min(), "float16"),
    # Moves
    Case(
        "auto at = As<int32_t>(work); CreateVecIndex(at, 0, N); Muls(at, at, 8, N);"
        "Gather(d, a, As<uint32_t>(at), 4, 100)",
        lambda a, b, d: a[1:201:2],
    ),
    Case(
        "auto at = As<int32_t>(work); CreateVecIndex(at, 0, N); Muls(at, at, 2, N);"
        "Gather(d, a, As<uint32_t>(at), 0, kGaps, 2, 8)",
        lambda a, b, d: np.where(GAPS, a, d),
        "bfloat16",
    ),
    Case(
        "for (int i = 0; i < 16; ++i) work.SetValue(i, 32 * (15 - i)); Gatherb(d, a, work, 2, {})",
        lambda a, b, d: a[:128].reshape(16, 8)[::-1],
        "uint32",
    ),
    Case(
        "GatherMask(d, a, 5, false, 0, {1, 4, 8, 0}, kept); d.SetValue(64, kept)",
        lambda a, b, d: join(a[2::4], 64),
    ),
    Case(
        "Compares(bits, a, 0.0f, CMPMODE::GT, N); GatherMask(d, a, As<uint32_t>(bits), true, 200, {1, 1, 8, 0}, kept)",
        lambda a, b, d: a[:200][a[:200] > 0],
    ),
    Case("Brcb(d, a, 4, {1, 8})", lambda a, b, d: a[:32].repeat(8)),
    Case("Transpose(d, a)", lambda a, b, d: a.reshape(16, 16).T, "float16"),
    Case(
        "Transpose(d, a, As<uint8_t>(work), {2, 4, 4, 8, TransposeType::TRANSPOSE_NCHW2NHWC})",
        lambda a, b, d: a.reshape(2, 4, 32).swapaxes(1, 2),
    ),
    Case(
        "Transpose(d, a, As<uint8_t>(work), {2, 4, 4, 8, TransposeType::TRANSPOSE_NHWC2NCHW})",
        lambda a, b, d: a.reshape(2, 32, 4).swapaxes(1, 2),
    ),
    Case(
        "uint64_t to[16], from[16]; for (int i = 0; i < 16;"
        "++i) to[i] = d.GetPhyAddr(8 * i), from[i] = a[16 * i].GetPhyAddr();"
        "TransDataTo5HD<float>(to, from, {false, false, 2, 16, 1})",
        lambda a, b, d: a.reshape(16, 16).T,
    ),
    Case(
        "LocalTensor<int8_t> to[16], from[16];"
        "for (int i = 0; i < 16; ++i) to[i] = work[32 * i], from[i] = a[i % 8 * 32];"
        "TransDataTo5HD(to, from, {true, false, 1, 0, 0}); TransDataTo5HD(to, from, {false, true, 1, 0, 0});"
        "PipeBarrier<PIPE_V>(); DataCopy(d, work, N)",
        lambda a, b, d: np.hstack(np.split(np.tile(a.reshape(8, 32), (2, 1)).T, 2)[::-1])[:8],
        "int8",
    ),
    # Copies
    Case("Copy(d, a, 64, 4, {1, 1, 8, 0})", lambda a, b, d: np.tile(a[:64], 4)),
    Case("SetMaskCount(); Copy(d, a, 128, 2, {1, 1, 16, 0})", lambda a, b, d: np.tile(a[:128], 2)),
    Case("DataCopy(d, a, {4, 2, 6, 0})", lambda a, b, d: a.reshape(4, -1)[:, :16]),
    Case("DataCopy(d, gm[8], {2, 1, 3, 0})", lambda a, b, d: join(d[8:16], d[40:48])),
    Case(
        "DataCopy(gm, a, {2, 1, 0, 1}); PipeBarrier<PIPE_ALL>(); DataCopy(d, gm, gm.GetSize())",
        lambda a, b, d: join(a[:8], d[8:16], a[8:16]),
    ),
    Case(
        "DataCopyPad(d, gm[1], {2, 12, 4, 0, 0}, {true, 1, 2, 9})",
        lambda a, b, d: join(9, d[1:4], [9] * 5, d[5:8], [9] * 4),
    ),
    Case(
        "SetPadValue(7); DataCopyPad(d, gm[1], {1, 12, 0, 0}, {false, 0, 5, 0})",
        lambda a, b, d: join(d[1:4], [7] * 5),
        "int32",
    ),
    Case(
        "DataCopyPad(gm, a, {2, 4, 0, 4}); PipeBarrier<PIPE_ALL>(); DataCopy(d, gm, N)",
        lambda a, b, d: [a[0], d[1], a[8]],
    ),
    # The vendor's library
    *(
        Case(f"{name}(d, a, N)", lambda a, b, d, formula=formula: formula(a), rtol=2e-6)
        for name, formula in LIBRARY.items()
    ),
    Case("Abs(b, b, N); Power(d, b, a, N)", lambda a, b, d: abs(b) ** a, rtol=2e-6),
    Case("Power(d, a, 3, As<uint8_t>(work), N)", lambda a, b, d: a**3, "int32"),
    Case("Power(d, 2.0f, a)", lambda a, b, d: 2**a, rtol=2e-6),
    Case("Fmod(d, a, b, N)", lambda a, b, d: np.fmod(a, b)),
    Case("Xor(d, a, b, N)", lambda a, b, d: a ^ b, "int16"),
    Case("ReGlu(d, a, b, N)", lambda a, b, d: a * np.maximum(b, 0)),
    Case(
        "GeGLU(d, a, b, N)",
        lambda a, b, d: a * b / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (b + 0.044715 * b**3))),
        rtol=4e-6,
    ),
    Case("SwiGLU(d, a, b, 0.5f, N)", lambda a, b, d: a * b / (1 + np.exp(-b / 2)), rtol=2e-6),
    Case("Swish(d, a, N, 2.0f)", lambda a, b, d: a / (1 + np.exp(-2 * a)), rtol=2e-6),
    Case("ClampMin(b, a, -1.0f, N); ClampMax(d, b, 2.0f, N)", lambda a, b, d: a.clip(-1, 2)),
    Case("ArithProgression(d, 5, -3, 70)", lambda a, b, d: 5 - 3 * LANE[:70], "int32"),
    Case(
        "const uint32_t to[] = {3, 8}, from[] = {1, 8}; Broadcast<float, 2, 0>(d, a, to, from)",
        lambda a, b, d: np.tile(a[:8], 3),
    ),
    Case(
        "const uint32_t to[] = {3, 5}, from[] = {3, 1}; BroadCast<float, 2, 1>(d, a, to, from, bits)",
        lambda a, b, d: a[:3].repeat(5),
    ),
    Case("Sum(d, a, {4, 16, 11})", lambda a, b, d: a.reshape(-1, 16)[:4, :11].sum(1)),
    Case("Mean(d, a, bits, {4, 16, 8})", lambda a, b, d: a.reshape(-1, 16)[:4, :8].mean(1)),
    Case(
        "const uint32_t shape[] = {4, 13}; ReduceMax<float, Pattern::Reduce::RA>(d, a, shape, true)",
        lambda a, b, d: a.reshape(-1, 16)[:4, :13].max(0),
    ),
    Case(
        "const uint32_t shape[] = {4, 16}; ReduceMin<float, Pattern::Reduce::AR>(d, a, bits, shape, false)",
        lambda a, b, d: a.reshape(-1, 16)[:4].min(1),
    ),
    Case(
        "SoftMax(d, d[32], d[48], a, SoftMaxTiling(), {2, 16, 2, 16})",
        lambda a, b, d: softmax_with_statistics(a[:32].reshape(2, 16)),
        rtol=2e-6,
    ),
    Case(
        "SoftmaxGrad(d, a, b, SoftMaxTiling(), false, {1, 16, 1, 16})",
        lambda a, b, d: (a[:16] - a[:16] @ b[:16]) * b[:16],
    ),
    Case(
        "for (int i = 0; i < 64; ++i) bits(i) = i % 3;"
        "SelectWithBytesMask(d, a, 9.0f, bits, As<uint8_t>(work), {2, 16, 32})",
        lambda a, b, d: np.where(LANE[:64].reshape(2, 32)[:, :16].ravel() % 3, 9, a[:32]),
    ),
    Case(
        "constexpr half values[] = {1.0f, -0.3f, 1e-6f, 2049.0f, 2051.0f, 65519.0f, 0.0f};"
        "for (int i = 0; i < 7; ++i) d(i) = values[i]",
        lambda a, b, d: [1, -0.3, 1e-6, 2049, 2051, 65519, 0],
        "float16",
    ),
    # Operators
    Case("d = a - b; d = a * d", lambda a, b, d: a * (a - b)),
    Case("d = a < b", lambda a, b, d: packed(a < b), "float32", "uint8"),
    # Sorting
    Case(
        "CreateVecIndex(As<int32_t>(b), 0, 96); Sort<float, true>(work, a, As<uint32_t>(b), work[512], 3);"
        "Extract(d, As<uint32_t>(b), work, 3); Cast(d[96], As<int32_t>(b), RoundMode::CAST_NONE, 96)",
        lambda a, b, d: join(-np.sort(-a[:96]), np.argsort(-a[:96], kind="stable")),
    ),
    Case(
        "Sort32(work, a, As<uint32_t>(b), 4); const uint16_t lengths[] = {32, 32, 32, 32};"
        "MrgSort(work[512], {work, work[128], work[256], work[384]}, {lengths, false, 15, 1});"
        "Extract(d, As<uint32_t>(work[1024]), work[512], 4)",
        lambda a, b, d: -np.sort(-a[:128]),
        "float16",
    ),
    Case(
        "Sort32(work, a, As<uint32_t>(b), 2); const uint16_t lengths[] = {3, 32, 0, 0}; uint32_t taken[4];"
        "MrgSort<float, true>(work[512], {work, work[64], work, work}, lengths, taken, 3, 1);"
        "d(0) = taken[0]; d(1) = taken[1]",
        lambda a, b, d: [3, (a[32:64] > np.sort(a[:32])[-3]).sum()],
    ),
    # By pointer, as a template's argument
    Case("Through<float, Muls>(d, a, 3.0f)", lambda a, b, d: 3 * a),
    Case(
        "using Tensor = const LocalTensor<float>&;"
        "void (*call)(Tensor, Tensor, Tensor, uint64_t, uint8_t, const BinaryRepeatParams&) = Sub;"
        "call(d, a, b, 9, 1, {})",
        lambda a, b, d: (a - b)[:9],
    ),
    Case(
        "copy_ubuf_to_gm(z, Raw(a), 0, 1, 2, 0, 0);"
        "DataCopyUB2GMImpl(gm.GetPhyAddr(16), Raw(b), DataCopyParams(1, 1, 0, 0));"
        "PipeBarrier<PIPE_ALL>(); copy_gm_to_ubuf(Raw(d), z, 0, 1, 3, 0, 0)",
        lambda a, b, d: join(a[:16], b[:8]),
    ),
    # Atomic copies
    *(
        Case(
            f"SetAtomic{name}<half>(); DataCopy(gm, a, N); SetAtomicNone();"
            "PipeBarrier<PIPE_ALL>(); DataCopy(d, gm, N)",
            lambda a, b, d, formula=formula: formula(a, d),
            "float16",
        )
        for name, formula in {"Add": np.add, "Max": np.maximum, "Min": np.minimum}.items()
    ),
    # The compiler's built-in functions
    Case(
        "set_vector_mask(0, 0xffff); vsub(Raw(d), Raw(a), Raw(b), 1, 1, 1, 1, 8, 8, 8);"
        "vmuls(Raw(d), Raw(d), 2, 1, 1, 1, 8, 8)",
        lambda a, b, d: 2 * (a - b)[:16],
    ),
    Case(
        "AscendCUtils::SetMask<float>(9); vcadd(Raw(d), Raw(a), 2, 1, 1, 8, false);"
        "vcadd(nullptr, Raw(a), 3, 1, 1, 8, true); kept = GetAccVal(); d(2) = *reinterpret_cast<float*>(&kept)",
        lambda a, b, d: [a[:9].sum(), a[64:73].sum(), a.reshape(4, 64)[:3, :9].sum()],
    ),
    Case(
        "WholeReduceMin(work, a[64], 64, 3, 1, 1, 8); float value, index; GetReduceMaxMinCount(value, index);"
        "d(0) = value; d(1) = *reinterpret_cast<int*>(&index)",
        lambda a, b, d: [a[64:].min(), a[64:].argmin()],
    ),
    # The scalar unit
    Case(
        "const int64_t values[] = {ScalarCountLeadingZero(5), CountBitsCntSameAsSignBit(-4), ScalarGetSFFValue<0>(7),"
        "ScalarGetCountOfValue<1>(13), ScalarCast<float, int32_t, RoundMode::CAST_ROUND>(-2.5f)};"
        "for (int i = 0; i < 5; ++i) d.SetValue(i, values[i])",
        lambda a, b, d: [61, 61, 3, 3, -3],
        "int32",
    ),
    Case(
        "const int64_t values[] = {GetBlockIdx(), block_idx, GetBlockNum(), block_num, DivCeil(9, 4), Ceil(8, 4),"
        "CeilDivision(9, 0), AlignUp(9, 4), GetDataBlockSizeInBytes(), As<half>(a[8]).GetSize(), ub.GetCurAddr()};"
        "for (int i = 0; i < 11; ++i) d.SetValue(i, values[i])",
        lambda a, b, d: [0, 0, 1, 1, 3, 2, 0, 12, 32, 496, 11 * 1024 + N],
        "int32",
    ),
]


@pytest.fixture(scope="module")
def kernel(load_text):
    cases = [
        f"  CASE({number}, {DTYPES[case.result or case.source][0]}, {DTYPES[case.source][0]}, {case.statement})"
        for number, case in enumerate(CASES)
    ]
    return load_text(KERNEL % "\n".join(cases))


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case.statement[:60] for case in CASES])
def test_values(kernel, number):
    case, random = CASES[number], np.random.default_rng(number)
    # Odd numbers, or sixteenths of them: they have ties and no zeros, and their sums and products are exact.
    arrays, wide = [], []
    for dtype in (case.source, case.source, case.result or case.source):
        values = 2 * random.integers(0 if dtype.startswith("u") else -30, 30, N) + 1
        wide.append(values if "int" in dtype else values / 16)
        arrays.append(wide[-1].astype(dtype))
    kernel.launch(1, *arrays, number)

    with np.errstate(invalid="ignore"):
        want = np.ravel(case.expected(*wide))
    want = join(want, wide[2][len(want) :])
    if not case.rtol:
        want = want.astype(arrays[2].dtype)
    np.testing.assert_allclose(arrays[2].astype(np.float64), want.astype(np.float64), rtol=case.rtol)


def test_a_padded_copy_fills_with_the_first_element(load_text, monkeypatch):
    monkeypatch.setenv("MS_CUSTOM_OPS_WAIVE", "uninitialised")
    kernel = load_text(
        KERNEL % "CASE(0, float, float, DataCopyPad(d, gm[1], {1, 12, 0, 0, 0}, {true, 0, 0, 9}))"
    )
    x = LANE.astype(np.float32)
    kernel.launch(1, x, x, x, 0)
    assert x[:9].tolist() == [1, 2, 3, 1, 1, 1, 1, 1, 8]


def test_reciprocal_is_as_rough_as_the_vendor_warns(kernel):
    x, y = np.linspace(1, 2, N, dtype=np.float32), np.zeros(N, np.float32)
    kernel.launch(1, x, x, y, [case.statement for case in CASES].index("Reciprocal(d, a, N)"))
    assert abs(x * y - 1).max() > 1e-3


NARROW = """
#include "kernel_operator.h"
using namespace AscendC;

__global__ __aicore__ void run(__gm__ float* x, __gm__ uint16_t* y, int count, bool to_half, int mode, bool keep) {
  constexpr int kTile = 3 * 1024;
  if (keep) AscendCUtils::SetOverflow(1);
  GlobalTensor<float> from;
  GlobalTensor<uint16_t> to;
  from.SetGlobalBuffer(x);
  to.SetGlobalBuffer(y);
  LocalTensor<float> wide(TPosition::VECIN, 0, kTile);
  LocalTensor<uint16_t> narrow(TPosition::VECOUT, 4 * kTile, kTile);
  for (int at = 0; at < count; at += kTile) {
    const int n = count - at < kTile ? count - at : kTile;
    DataCopyPad(wide, from[at], {1, 4 * n, 0, 0, 0}, {});
    PipeBarrier<PIPE_ALL>();
    if (to_half) Cast(narrow.ReinterpretCast<half>(), wide, RoundMode(mode), n);
    if (!to_half) Cast(narrow.ReinterpretCast<bfloat16_t>(), wide, RoundMode(mode), n);
    PipeBarrier<PIPE_ALL>();
    DataCopyPad(to[at], narrow, {1, 2 * n, 0, 0, 0});
  }
}
"""


@pytest.fixture(scope="module")
def narrow(load_text):
    kernel = load_text(NARROW)

    def narrow(values, dtype, mode, keep=True):
        values = np.asarray(values, np.float32)
        bits = np.empty(values.shape, np.uint16)
        modes = ["NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"]
        kernel.launch(
            1, values, ascendc.Output(bits), values.size, dtype == "float16", modes.index(mode), keep
        )
        return bits.view(dtype).astype(np.float32)

    return narrow


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rounding_to_nearest_matches_numpy(narrow, dtype):
    # Every value, every tie between two, and the floats on either side.
    bits = np.arange(0, 2**32, 2**12, dtype=np.uint32)
    values = np.concatenate([bits - 1, bits, bits + 1]).view(np.float32)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(narrow(values, dtype, "RINT"), values.astype(dtype).astype(np.float32))


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("FLOOR", [2048, -2050, 2050]),
        ("CEIL", [2050, -2048, 2052]),
        ("ROUND", [2050, -2050, 2052]),
        ("TRUNC", [2048, -2048, 2050]),
        ("ODD", [2050, -2050, 2050]),
    ],
)
def test_directed_rounding(narrow, mode, expected):
    assert narrow([2049, -2049, 2051], "float16", mode).tolist() == expected


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_core_saturates_until_told_otherwise(narrow, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    assert narrow([np.inf, -np.inf, np.nan], dtype, "RINT", keep=False).tolist() == [largest, -largest, 0]
