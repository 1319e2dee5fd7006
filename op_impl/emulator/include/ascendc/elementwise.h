// Element-by-element vector instructions, each by count and by mask, repeats and strides.
#pragma once

#include "ascendc/lanes.h"

namespace mco::emulator {

// Applies `function` in float to floats, and in 64 bits to integers, which then wrap.
template <class T, class Function>
auto InType(Function function) {
  return [function, saturate = Core::Current().registers().saturate](auto... x) -> T {
    if constexpr (kIsFloat16<T>) {
      const T result = function(static_cast<float>(x)...);
      return saturate ? result.Saturated() : result;
    } else {
      return static_cast<T>(
          function(static_cast<std::conditional_t<std::is_integral_v<T>, int64_t, T>>(x)...));
    }
  };
}

template <class Allowed, class Function, class T, class... Sources>
void Compute(const VectorCall& call, Lanes lanes, Function function, Strided<T> dst, Sources... sources) {
  Allowed::template Require<T>(call.name, call.site);
  if constexpr (Allowed::template kHas<T>) Map(call, lanes, InType<T>(function), dst, sources...);
}

// The scalar operand of Adds and its kin, as the type that InType computes in.
template <class T>
auto Widened(T scalar) {
  return static_cast<std::conditional_t<std::is_integral_v<T>, int64_t, float>>(scalar);
}

// Both give NaN if either operand is NaN.
template <class T>
T Larger(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
T Smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

using Halfwords = DTypeSet<int16_t, uint16_t>;
using Integers = DTypeSet<int16_t, uint16_t, int32_t, uint32_t>;

constexpr int64_t kFullRate = 0;
constexpr int64_t kDividerRate = 32;  // elements per cycle of Exp, Div and Sqrt

}  // namespace mco::emulator

#define MCO_UNARY(Name, Allowed, rate, expression)                                               \
  template <class T>                                                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,                 \
            emu::Site site = emu::Here()) {                                                      \
    emu::Compute<emu::Allowed>(                                                                  \
        {#Name, site, emu::rate}, emu::Lanes::Counted(count), [](auto a) { return expression; }, \
        emu::Strided(dst), emu::Strided(src));                                                   \
  }                                                                                              \
  template <class T>                                                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t mask, int64_t repeats, \
            const UnaryRepeatParams& p, emu::Site site = emu::Here()) {                          \
    emu::Compute<emu::Allowed>(                                                                  \
        {#Name, site, emu::rate}, {mask, repeats}, [](auto a) { return expression; },            \
        emu::Strided(dst, p.dstBlkStride, p.dstRepStride),                                       \
        emu::Strided(src, p.srcBlkStride, p.srcRepStride));                                      \
  }

#define MCO_WITH_SCALAR(Name, Allowed, expression)                                                        \
  template <class T>                                                                                      \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar, int64_t count,         \
            emu::Site site = emu::Here()) {                                                               \
    emu::Compute<emu::Allowed>(                                                                           \
        {#Name, site}, emu::Lanes::Counted(count),                                                        \
        [b = emu::Widened(scalar)](auto a) { return expression; }, emu::Strided(dst), emu::Strided(src)); \
  }                                                                                                       \
  template <class T>                                                                                      \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const T& scalar, int64_t mask,          \
            int64_t repeats, const UnaryRepeatParams& p, emu::Site site = emu::Here()) {                  \
    emu::Compute<emu::Allowed>(                                                                           \
        {#Name, site}, {mask, repeats}, [b = emu::Widened(scalar)](auto a) { return expression; },        \
        emu::Strided(dst, p.dstBlkStride, p.dstRepStride),                                                \
        emu::Strided(src, p.srcBlkStride, p.srcRepStride));                                               \
  }

#define MCO_BINARY(Name, Allowed, rate, accumulates, expression)                                             \
  template <class T>                                                                                         \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,               \
            int64_t count, emu::Site site = emu::Here()) {                                                   \
    emu::Compute<emu::Allowed>(                                                                              \
        {#Name, site, emu::rate}, emu::Lanes::Counted(count), [](auto a, auto b) { return expression; },     \
        emu::Strided(dst), emu::Strided(src0), emu::Strided(src1));                                          \
  }                                                                                                          \
  template <class T>                                                                                         \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, int64_t mask, \
            int64_t repeats, const BinaryRepeatParams& p, emu::Site site = emu::Here()) {                    \
    emu::Compute<emu::Allowed>(                                                                              \
        {#Name, site, emu::rate, accumulates && !std::is_same_v<T, int16_t>}, {mask, repeats},               \
        [](auto a, auto b) { return expression; }, emu::Strided(dst, p.dstBlkStride, p.dstRepStride),        \
        emu::Strided(src0, p.src0BlkStride, p.src0RepStride),                                                \
        emu::Strided(src1, p.src1BlkStride, p.src1RepStride));                                               \
  }

namespace AscendC {

// Reciprocal and Rsqrt are left out on purpose: the chip's are only good to three or four digits.
MCO_UNARY(Abs, Floats, kFullRate, std::fabs(a))
MCO_UNARY(Exp, Floats, kDividerRate, std::exp(a))
MCO_UNARY(Sqrt, Floats, kDividerRate, std::sqrt(a))

MCO_WITH_SCALAR(Adds, Numbers, a + b)
MCO_WITH_SCALAR(Muls, Numbers, (a * b))
MCO_WITH_SCALAR(Maxs, Numbers, emu::Larger(a, b))
MCO_WITH_SCALAR(Mins, Numbers, emu::Smaller(a, b))
MCO_WITH_SCALAR(ShiftLeft, Integers, static_cast<uint64_t>(a) << b)
MCO_WITH_SCALAR(ShiftRight, Integers, a >> b)

MCO_BINARY(Add, Numbers, kFullRate, true, a + b)
MCO_BINARY(Sub, Numbers, kFullRate, true, a - b)
MCO_BINARY(Mul, Numbers, kFullRate, true, (a * b))
MCO_BINARY(Max, Numbers, kFullRate, true, emu::Larger(a, b))
MCO_BINARY(Min, Numbers, kFullRate, true, emu::Smaller(a, b))
MCO_BINARY(Div, Floats, kDividerRate, false, a / b)
MCO_BINARY(And, Halfwords, kFullRate, false, (a & b))
MCO_BINARY(Or, Halfwords, kFullRate, false, a | b)

template <class T>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, int64_t count, emu::Site site = emu::Here()) {
  emu::Words::Require<T>("Duplicate", site);
  emu::Map({"Duplicate", site}, emu::Lanes::Counted(count), [scalar] { return scalar; }, emu::Strided(dst));
}

template <class T>
void Duplicate(const LocalTensor<T>& dst, const T& scalar, int64_t mask, int64_t repeats,
               int64_t block_stride, int64_t repeat_stride, emu::Site site = emu::Here()) {
  emu::Words::Require<T>("Duplicate", site);
  emu::Map(
      {"Duplicate", site}, {mask, repeats}, [scalar] { return scalar; },
      emu::Strided(dst, block_stride, repeat_stride));
}

// first, first + 1, ...
template <class T>
void CreateVecIndex(LocalTensor<T> dst, const T& first, uint32_t count, emu::Site site = emu::Here()) {
  auto next = emu::Widened(first);
  emu::Compute<emu::Numbers>(
      {"CreateVecIndex", site}, emu::Lanes::Counted(count), [&] { return next++; }, emu::Strided(dst));
}

}  // namespace AscendC

#undef MCO_UNARY
#undef MCO_WITH_SCALAR
#undef MCO_BINARY
