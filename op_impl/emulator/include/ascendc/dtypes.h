// The dtypes. As on the chip, scalar code can convert half and bfloat16_t but not compute with them.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "op_impl/emulator/fault.h"

namespace mco::emulator {

template <class To, class From>
To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(to));
  return to;
}

template <class T>
T LoadElement(const void* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

template <int kFractionBits>
struct Float16 {
  static constexpr int kDropped = 23 - kFractionBits;
  static constexpr uint32_t kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr uint32_t kRebias = (127 - kBias) << 23;
  static constexpr uint32_t kSign = 0x8000;
  static constexpr uint32_t kInfinity = (2 * kBias + 1) << kFractionBits;
  static constexpr uint32_t kSmallestNormal = 1 << kFractionBits;
  static constexpr uint32_t kFloatInfinity = 0x7F800000;

  Float16() = default;

  // Rounds to nearest, ties to even.
  constexpr Float16(float value)
      : bits(__builtin_is_constant_evaluated() ? ByArithmetic(value) : ByBits(value)) {}

  // A constant expression cannot read a float's bits.
  static constexpr uint16_t ByArithmetic(double value) {
    if (value != value) return kSign - 1;
    double fraction = value < 0 ? -value : value;
    uint32_t exponent = kBias;
    for (; fraction >= 2 && exponent <= 2 * kBias; ++exponent) fraction /= 2;
    for (; fraction < 1 && exponent > 1; --exponent) fraction *= 2;
    const double scaled = (fraction < 2 ? fraction : 2) * kSmallestNormal;
    const uint32_t whole = scaled;
    const uint32_t narrow = (exponent - 1) * kSmallestNormal + whole +
                            (scaled - whole > 0.5 || (scaled - whole == 0.5 && whole % 2));
    return (__builtin_signbit(value) ? kSign : 0) | (narrow < kInfinity ? narrow : kInfinity);
  }

  static uint16_t ByBits(float value) {
    const uint32_t wide = BitCast<uint32_t>(value), magnitude = wide & 0x7FFFFFFF;
    uint32_t narrow;
    if (magnitude > kFloatInfinity) {
      narrow = kSign - 1;
    } else if (kRebias != 0 && magnitude < kRebias + (1 << 23)) {
      narrow = static_cast<uint32_t>(std::nearbyint(std::fabs(value) * 0x1p24f));
    } else {
      const uint32_t odd = magnitude >> kDropped & 1;
      narrow = (magnitude - kRebias + (1 << (kDropped - 1)) - 1 + odd) >> kDropped;
      if (narrow > kInfinity) narrow = kInfinity;
    }
    return static_cast<uint16_t>((wide >> 16 & kSign) | narrow);
  }

  operator float() const {
    const uint32_t magnitude = bits & (kSign - 1);
    uint32_t wide = (magnitude << kDropped) + kRebias;
    if (magnitude >= kInfinity) wide |= kFloatInfinity;
    if (kRebias != 0 && magnitude < kSmallestNormal) wide = BitCast<uint32_t>(magnitude * 0x1p-24f);
    return BitCast<float>((bits & kSign) << 16 | wide);
  }

  Float16 Saturated() const {
    const uint32_t magnitude = bits & (kSign - 1);
    Float16 result = *this;
    if (magnitude >= kInfinity) result.bits = magnitude == kInfinity ? bits - 1 : 0;
    return result;
  }

  uint16_t bits;
};

#define MCO_NO_ARITHMETIC(op)                                                              \
  template <int kBits, class Other>                                                        \
  void operator op(Float16<kBits>, Other) = delete;                                        \
  template <int kBits, class Other, class = std::enable_if_t<std::is_arithmetic_v<Other>>> \
  void operator op(Other, Float16<kBits>) = delete;
MCO_NO_ARITHMETIC(+)
MCO_NO_ARITHMETIC(-)
MCO_NO_ARITHMETIC(*)
MCO_NO_ARITHMETIC(/)
#undef MCO_NO_ARITHMETIC

}  // namespace mco::emulator

using half = mco::emulator::Float16<10>;
using bfloat16_t = mco::emulator::Float16<7>;
using float16_t = half;
using float32_t = float;

namespace AscendC {
struct int4b_t {};  // two to a byte, the first in its low half
}  // namespace AscendC

using AscendC::int4b_t;

namespace mco::emulator {

template <class T, class... Types>
constexpr bool kIsOneOf = (std::is_same_v<T, Types> || ...);

template <class T>
constexpr bool kIsFloat16 = kIsOneOf<T, half, bfloat16_t>;

enum class DType {
  kInt4,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kDouble,
  kHalf,
  kBfloat16,
  kFloat
};

constexpr int BitsOf(DType dtype) {
  constexpr int kBits[] = {4, 8, 8, 16, 16, 32, 32, 64, 64, 64, 16, 16, 32};
  return kBits[static_cast<int>(dtype)];
}

constexpr const char* NameOf(DType dtype) {
  return std::array{
      "int4b_t", "int8_t",   "uint8_t", "int16_t", "uint16_t",   "int32_t", "uint32_t",
      "int64_t", "uint64_t", "double",  "half",    "bfloat16_t", "float"}[static_cast<int>(dtype)];
}

constexpr int64_t BytesOf(DType dtype, int64_t count) { return count * BitsOf(dtype) >> 3; }

// Of the dtypes that instructions take.
constexpr bool IsFloating(DType dtype) { return dtype >= DType::kHalf; }

template <class T>
constexpr DType FindDType() {
  if (std::is_same_v<T, int4b_t>) return DType::kInt4;
  if (kIsFloat16<T>) return std::is_same_v<T, half> ? DType::kHalf : DType::kBfloat16;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::kFloat : DType::kDouble;
  static_assert(sizeof(T) <= 8, "a tensor holds numbers");
  return static_cast<DType>(static_cast<int>(DType::kInt8) + 2 * __builtin_ctz(sizeof(T)) +
                            !std::is_signed_v<T>);
}

template <class T>
constexpr DType kDTypeOf = FindDType<std::remove_const_t<T>>();

}  // namespace mco::emulator
