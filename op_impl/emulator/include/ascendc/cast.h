// Cast, with the pairs of dtypes and the round modes that the chip has.
#pragma once

#include <limits>

#include "ascendc/lanes.h"

namespace AscendC {

enum class RoundMode : uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD
};

inline void SetDeqScale(half scale) {
  emu::Core::Registers& registers = emu::Core::Current().registers();
  registers.has_deq_scale = true;
  registers.deq_scale = static_cast<float>(scale);
}

}  // namespace AscendC

namespace mco::emulator {

using AscendC::RoundMode;

// A bit for each RoundMode; 0 if the chip lacks the cast.
template <class To, class From>
constexpr unsigned RoundModes() {
  constexpr unsigned kNone = 0b1, kFive = 0b111110, kOdd = 0b1000000;
  if (std::is_same_v<From, float>) {
    if (std::is_same_v<To, half>) return kNone | kFive | kOdd;
    if (kIsOneOf<To, bfloat16_t, float, int16_t, int32_t>) return kFive;
  }
  if (kIsOneOf<From, half, bfloat16_t, int16_t> && std::is_same_v<To, float>) return kNone;
  if (kIsOneOf<From, int8_t, uint8_t> && std::is_same_v<To, half>) return kNone;
  if (kIsFloat16<From> && std::is_same_v<To, int32_t>) return kFive;
  if (std::is_same_v<From, half> && std::is_same_v<To, int16_t>) return kFive;
  if (std::is_same_v<From, half> && kIsOneOf<To, int8_t, uint8_t>) return kNone | kFive;
  if (std::is_same_v<From, int16_t> && std::is_same_v<To, half>) return kNone | kFive;
  if (std::is_same_v<From, int32_t> && kIsOneOf<To, half, float>) return kNone | kFive;
  return 0;
}

inline double RoundToInteger(double value, RoundMode mode) {
  switch (mode) {
    case RoundMode::CAST_FLOOR:
      return std::floor(value);
    case RoundMode::CAST_CEIL:
      return std::ceil(value);
    case RoundMode::CAST_ROUND:
      return std::round(value);
    case RoundMode::CAST_TRUNC:
      return std::trunc(value);
    case RoundMode::CAST_ODD:
      return std::fmod(std::floor(value), 2) != 0 ? std::floor(value) : std::ceil(value);
    default:
      return std::nearbyint(value);
  }
}

// Rounds to a value of the floating type To, but for its upper limit.
template <class To>
float RoundToFloat(double value, RoundMode mode) {
  constexpr int kFraction = std::is_same_v<To, float> ? 23 : std::is_same_v<To, half> ? 10 : 7;
  constexpr int kLeastExponent = std::is_same_v<To, half> ? -14 : -126;
  if (!std::isfinite(value) || value == 0) return static_cast<float>(value);
  const int unit = std::max(std::ilogb(value), kLeastExponent) - kFraction;
  return static_cast<float>(std::ldexp(RoundToInteger(std::ldexp(value, -unit), mode), unit));
}

template <class To, class From>
To Convert(From from, RoundMode mode, const Core::Registers& registers) {
  const auto value = static_cast<std::conditional_t<std::is_integral_v<From>, double, float>>(from);
  if constexpr (std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    return static_cast<To>(std::clamp<double>(RoundToInteger(value, mode), Limits::min(), Limits::max()));
  } else if constexpr (kIsFloat16<To>) {
    To result;
    if (std::is_same_v<From, int32_t>) {
      result = RoundToFloat<To>(value * registers.deq_scale, RoundMode::CAST_RINT);
    } else {
      result = mode <= RoundMode::CAST_RINT ? static_cast<float>(value) : RoundToFloat<To>(value, mode);
    }
    return registers.saturate ? result.Saturated() : result;
  } else if constexpr (std::is_same_v<From, float>) {
    return static_cast<float>(RoundToInteger(value, mode));
  } else {
    return kIsFloat16<From> ? static_cast<float>(value) : RoundToFloat<To>(value, mode);
  }
}

template <class To, class From>
void CastLanes(Strided<To> dst, Strided<From> src, RoundMode mode, Lanes lanes, Site site) {
  constexpr unsigned kModes = RoundModes<To, From>();
  const auto pair = [] { return Join("Cast from ", TypeName<From>(), " to ", TypeName<To>()); };
  if constexpr (kModes == 0) {
    Fail(site, Rule::kDType, "the chip has no ", pair());
  } else {
    if (!(kModes >> static_cast<int>(mode) & 1)) {
      const std::array names{"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};
      Fail(site, Rule::kRoundMode, pair(), " has no CAST_", names[static_cast<int>(mode)]);
    }
    const Core::Registers& registers = Core::Current().registers();
    if (std::is_same_v<From, int32_t> && std::is_same_v<To, half> && !registers.has_deq_scale) {
      Fail(site, Rule::kUninitialised, pair(), " needs SetDeqScale first");
    }
    Map({"Cast", site}, lanes, [&](From x) { return Convert<To>(x, mode, registers); }, dst, src);
  }
}

}  // namespace mco::emulator

namespace AscendC {

template <class To, class From>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, int64_t count,
          emu::Site site = emu::Here()) {
  emu::CastLanes(emu::Strided(dst), emu::Strided(src), mode, emu::Lanes::Counted(count), site);
}

template <class To, class From>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, int64_t mask,
          int64_t repeats, const UnaryRepeatParams& p, emu::Site site = emu::Here()) {
  emu::CastLanes(emu::Strided(dst, p.dstBlkStride, p.dstRepStride),
                 emu::Strided(src, p.srcBlkStride, p.srcRepStride), mode, {mask, repeats}, site);
}

}  // namespace AscendC
