// Element-by-element vector instructions, each by count and by mask, repeats and strides.
#pragma once

#include "ascendc/lanes.h"

namespace mco::emulator {

// vector/operations.cpp has each one's formula, dtypes and cost.
enum class Operation {
  kAbs,
  kExp,
  kLn,
  kSqrt,
  kRsqrt,
  kReciprocal,
  kRelu,
  kNot,
  kAdds,
  kMuls,
  kMaxs,
  kMins,
  kLeakyRelu,
  kShiftLeft,
  kShiftRight,
  kShiftRightRounded,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMax,
  kMin,
  kAnd,
  kOr,
  kAddRelu,
  kSubRelu,
  kAxpy,
  kMulAddDst,
  kFusedMulAdd,
  kMulAddRelu,
  kSigmoid,
  kTanh,
  kSilu,
  kGelu,
  kErf,
  kErfc,
  kFasterGelu,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kLgamma,
  kLog,
  kLog2,
  kLog10,
  kTaylorExp,
  kSign,
  kFloor,
  kCeil,
  kRound,
  kTrunc,
  kFrac,
  kFmod,
  kXor,
  kGeGLU,
  kReGlu,
  kPower,
  kPowerByScalar,
  kPowerOfScalar,
  kClampMax,
  kClampMin,
  kSwish,
  kSwiGLU,
};

// `scalar` has the dtype of the sources.
void Compute(Operation operation, const Extent& extent, Strided dst, std::initializer_list<Strided> sources,
             const void* scalar, Site site);
void Fill(const Extent& extent, Strided dst, const void* scalar, Site site);
void Number(const Extent& extent, Strided dst, const void* first, const void* step, Site site);

}  // namespace mco::emulator

// CANN refuses these too, since it takes the dtype from both the tensor and the scalar. This one says so.
#define MCO_REFUSE_OTHER_SCALARS(Name, ...)                                                              \
  template <int = 0, class T = void, class U, class Scalar, class... Rest,                               \
            class = std::enable_if_t<!std::is_same_v<U, Scalar>>>                                        \
  void Name(__VA_ARGS__, const Scalar&, const Rest&...) {                                                \
    static_assert(emu::kNever<U>, "the scalar of " #Name                                                 \
                                  " needs the tensor's dtype; cast it, as in static_cast<half>(-1.0f)"); \
  }

// By pointer, only the calls that set the mask are emulated.
#define MCO_SETS_MASK bool kSetMask = true, class = std::enable_if_t<kSetMask>

// All three forms by pointer. `operands` come before the count or the mask, and `...` names them.
#define MCO_FORMS_BY_POINTER(Name, counted, masked, operands, Params, ...)                              \
  MCO_BY_POINTER(Name, counted, (MCO_UNWRAP operands, const int32_t& count), __VA_ARGS__, count)        \
  MCO_BY_POINTER(Name, masked, (MCO_UNWRAP operands, uint64_t mask, uint8_t repeats, const Params& p),  \
                 __VA_ARGS__, mask, repeats, p)                                                         \
  MCO_BY_POINTER(Name, masked, (MCO_UNWRAP operands, uint64_t* mask, uint8_t repeats, const Params& p), \
                 __VA_ARGS__, mask, repeats, p)

#define MCO_UNARY(Name)                                                                                     \
  template <class T>                                                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,                            \
            emu::Site site = emu::Here()) {                                                                 \
    emu::Compute(emu::Operation::k##Name, emu::Extent::Counted(count), dst, {src}, nullptr, site);          \
  }                                                                                                         \
  template <class T, bool kSetMask = true>                                                                  \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, emu::Mask mask, int64_t repeats,          \
            const UnaryRepeatParams& p, emu::Site site = emu::Here()) {                                     \
    emu::Compute(emu::Operation::k##Name, {mask, repeats, kSetMask}, {dst, p.dstBlkStride, p.dstRepStride}, \
                 {{src, p.srcBlkStride, p.srcRepStride}}, nullptr, site);                                   \
  }                                                                                                         \
  MCO_FORMS_BY_POINTER(Name, (class T), (class T, MCO_SETS_MASK),                                           \
                       (const LocalTensor<T>& dst, const LocalTensor<T>& src), UnaryRepeatParams, dst, src)

// `Source` is T, or a template parameter of its own after it, as `...` declares.
#define MCO_WITH_SCALAR(Name, Source, ...)                                                                   \
  template <__VA_ARGS__, bool kSetMask = true>                                                               \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src, const Source& scalar, int64_t count,  \
            emu::Site site = emu::Here()) {                                                                  \
    emu::Compute(emu::Operation::k##Name, emu::Extent::Counted(count, kSetMask), dst, {src}, &scalar, site); \
  }                                                                                                          \
  template <__VA_ARGS__, bool kSetMask = true>                                                               \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src, const Source& scalar, emu::Mask mask, \
            int64_t repeats, const UnaryRepeatParams& p, emu::Site site = emu::Here()) {                     \
    emu::Compute(emu::Operation::k##Name, {mask, repeats, kSetMask}, {dst, p.dstBlkStride, p.dstRepStride},  \
                 {{src, p.srcBlkStride, p.srcRepStride}}, &scalar, site);                                    \
  }                                                                                                          \
  MCO_FORMS_BY_POINTER(Name, (__VA_ARGS__, MCO_SETS_MASK), (__VA_ARGS__, MCO_SETS_MASK),                     \
                       (const LocalTensor<T>& dst, const LocalTensor<Source>& src, const Source& scalar),    \
                       UnaryRepeatParams, dst, src, scalar)                                                  \
  MCO_REFUSE_OTHER_SCALARS(Name, const LocalTensor<T>&, const LocalTensor<U>&)

#define MCO_BINARY_FROM(Name, operation, Source, ...)                                                       \
  template <__VA_ARGS__>                                                                                    \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src0, const LocalTensor<Source>& src1,    \
            int64_t count, emu::Site site = emu::Here()) {                                                  \
    emu::Compute(emu::Operation::operation, emu::Extent::Counted(count), dst, {src0, src1}, nullptr, site); \
  }                                                                                                         \
  template <__VA_ARGS__, bool kSetMask = true>                                                              \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src0, const LocalTensor<Source>& src1,    \
            emu::Mask mask, int64_t repeats, const BinaryRepeatParams& p, emu::Site site = emu::Here()) {   \
    emu::Compute(emu::Operation::operation, {mask, repeats, kSetMask},                                      \
                 {dst, p.dstBlkStride, p.dstRepStride},                                                     \
                 {{src0, p.src0BlkStride, p.src0RepStride}, {src1, p.src1BlkStride, p.src1RepStride}},      \
                 nullptr, site);                                                                            \
  }                                                                                                         \
  MCO_FORMS_BY_POINTER(                                                                                     \
      Name, (__VA_ARGS__), (__VA_ARGS__, MCO_SETS_MASK),                                                    \
      (const LocalTensor<T>& dst, const LocalTensor<Source>& src0, const LocalTensor<Source>& src1),        \
      BinaryRepeatParams, dst, src0, src1)

#define MCO_BINARY(Name) MCO_BINARY_FROM(Name, k##Name, T, class T)

namespace AscendC {

MCO_UNARY(Abs)
MCO_UNARY(Exp)
MCO_UNARY(Ln)
MCO_UNARY(Sqrt)
MCO_UNARY(Rsqrt)
MCO_UNARY(Reciprocal)
MCO_UNARY(Relu)
MCO_UNARY(Not)

MCO_WITH_SCALAR(Adds, T, class T)
MCO_WITH_SCALAR(Muls, T, class T)
MCO_WITH_SCALAR(Maxs, T, class T)
MCO_WITH_SCALAR(Mins, T, class T)
MCO_WITH_SCALAR(LeakyRelu, T, class T)
MCO_WITH_SCALAR(ShiftLeft, T, class T)
MCO_WITH_SCALAR(ShiftRight, T, class T)
MCO_WITH_SCALAR(Axpy, U, class T, class U)

MCO_BINARY(Add)
MCO_BINARY(Sub)
MCO_BINARY(Mul)
MCO_BINARY(Div)
MCO_BINARY(Max)
MCO_BINARY(Min)
MCO_BINARY(And)
MCO_BINARY(Or)
MCO_BINARY(AddRelu)
MCO_BINARY(SubRelu)
MCO_BINARY(FusedMulAdd)
MCO_BINARY(MulAddRelu)
MCO_BINARY_FROM(FusedMulAddRelu, kMulAddRelu, T, class T)
MCO_BINARY_FROM(MulAddDst, kMulAddDst, U, class T, class U)

template <class T, bool kSetMask = true>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar, emu::Mask mask,
                int64_t repeats, const UnaryRepeatParams& p, bool round, emu::Site site = emu::Here()) {
  emu::Compute(
      round && std::is_signed_v<T> ? emu::Operation::kShiftRightRounded : emu::Operation::kShiftRight,
      {mask, repeats, kSetMask}, {dst, p.dstBlkStride, p.dstRepStride},
      {{src, p.srcBlkStride, p.srcRepStride}}, &scalar, site);
}

template <class T>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, int64_t count, emu::Site site = emu::Here()) {
  emu::Fill(emu::Extent::Counted(count), dst, &scalar, site);
}

template <class T, bool kSetMask = true>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, emu::Mask mask, int64_t repeats,
               int64_t block_stride, int64_t repeat_stride, emu::Site site = emu::Here()) {
  emu::Fill({mask, repeats, kSetMask}, {dst, block_stride, repeat_stride}, &scalar, site);
}

MCO_REFUSE_OTHER_SCALARS(Duplicate, const LocalTensor<U>&)

// first, first + step, ...
template <class T>
void ArithProgression(const LocalTensor<T>& dst, T first, T step, int64_t count,
                      emu::Site site = emu::Here()) {
  emu::Number(emu::Extent::Counted(count), dst, &first, &step, site);
}

template <class T>
void Arange(const LocalTensor<T>& dst, T first, T step, int64_t count, emu::Site site = emu::Here()) {
  ArithProgression(dst, first, step, count, site);
}

// first, first + 1, ...
template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, const T& first, int64_t count, emu::Site site = emu::Here()) {
  ArithProgression(dst, first, T(1), count, site);
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, const T& first, emu::Mask mask, int64_t repeats,
                    int64_t block_stride, int64_t repeat_stride, emu::Site site = emu::Here()) {
  const T step(1);
  emu::Number({mask, repeats}, {dst, block_stride, repeat_stride}, &first, &step, site);
}

}  // namespace AscendC

#undef MCO_REFUSE_OTHER_SCALARS
#undef MCO_SETS_MASK
#undef MCO_FORMS_BY_POINTER
#undef MCO_UNARY
#undef MCO_WITH_SCALAR
#undef MCO_BINARY_FROM
#undef MCO_BINARY
