// half and bfloat16_t. As on the chip, scalar code can convert them but not compute with them.
#pragma once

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
  Float16(float value) {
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
    bits = static_cast<uint16_t>((wide >> 16 & kSign) | narrow);
  }

  explicit operator float() const {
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

}  // namespace mco::emulator

using half = mco::emulator::Float16<10>;
using bfloat16_t = mco::emulator::Float16<7>;

namespace mco::emulator {

template <class T, class... Types>
constexpr bool kIsOneOf = (std::is_same_v<T, Types> || ...);

template <class T>
constexpr bool kIsFloat16 = kIsOneOf<T, half, bfloat16_t>;

template <class T>
std::string TypeName() {
  if (kIsFloat16<T>) return std::is_same_v<T, half> ? "half" : "bfloat16_t";
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "float" : "double";
  return Join(std::is_signed_v<T> ? "int" : "uint", 8 * sizeof(T), "_t");
}

// The dtypes that an instruction has on the chip.
template <class... Types>
struct DTypeSet {
  template <class T>
  static constexpr bool kHas = kIsOneOf<T, Types...>;

  template <class T>
  static void Require(const char* name, Site site) {
    if (!kHas<T>) Fail(site, Rule::kDType, "the chip has no ", name, " for ", TypeName<T>());
  }
};

using Floats = DTypeSet<half, float>;
using Numbers = DTypeSet<half, float, int16_t, int32_t>;
using Words = DTypeSet<half, bfloat16_t, float, int16_t, uint16_t, int32_t, uint32_t>;

}  // namespace mco::emulator
