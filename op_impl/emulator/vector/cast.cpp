#include "ascendc/cast.h"

#include "op_impl/emulator/vector/lanes.h"
#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {
namespace {

using AscendC::RoundMode;

// A bit for each RoundMode; 0 if the chip lacks the cast.
unsigned RoundModes(DType to, DType from) {
  using D = DType;
  constexpr unsigned kNone = 0b1, kFive = 0b111110, kOdd = 0b1000000;
  static constexpr struct {
    DTypeSet from;
    DTypeSet to;
    unsigned modes;
  } kCasts[] = {
      {{D::kFloat}, {D::kHalf}, kNone | kFive | kOdd},
      {{D::kFloat}, {D::kBfloat16, D::kFloat, D::kInt16, D::kInt32, D::kInt64}, kFive},
      {{D::kHalf, D::kBfloat16, D::kInt16}, {D::kFloat}, kNone},
      {{D::kHalf, D::kBfloat16}, {D::kInt32}, kFive},
      {{D::kHalf}, {D::kInt16}, kFive},
      {{D::kHalf}, {D::kInt4, D::kInt8, D::kUint8}, kNone | kFive},
      {{D::kInt4, D::kInt8, D::kUint8}, {D::kHalf}, kNone},
      {{D::kInt16, D::kInt32}, {D::kHalf}, kNone | kFive},
      {{D::kInt32}, {D::kFloat}, kNone | kFive},
      {{D::kInt32}, {D::kInt16, D::kInt64}, kNone},
      {{D::kInt64}, {D::kInt32}, kNone},
      {{D::kInt64}, {D::kFloat}, kFive},
  };
  for (const auto& cast : kCasts) {
    if (cast.from.Has(from) && cast.to.Has(to)) return cast.modes;
  }
  return 0;
}

double RoundToInteger(double value, RoundMode mode) {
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

// Rounds to a value of a floating dtype, but for its upper limit.
float RoundToFloat(double value, DType to, RoundMode mode) {
  const int fraction = to == DType::kFloat ? 23 : to == DType::kHalf ? 10 : 7;
  if (!std::isfinite(value) || value == 0) return static_cast<float>(value);
  const int unit = std::max(std::ilogb(value), to == DType::kHalf ? -14 : -126) - fraction;
  return static_cast<float>(std::ldexp(RoundToInteger(std::ldexp(value, -unit), mode), unit));
}

// Bits that a double cannot hold become one sticky bit, so that the value is rounded only once.
double ToDouble(int64_t value) {
  constexpr int64_t kExact = int64_t{1} << 53, kLost = (1 << 11) - 1;
  return static_cast<double>(
      (value < -kExact || value > kExact) && value & kLost ? (value & ~kLost) | (kLost + 1) : value);
}

int64_t Saturate(double value, DType to) {
  if (std::isnan(value)) return 0;
  const int64_t most = to == DType::kUint8 ? UINT8_MAX : INT64_MAX >> (64 - BitsOf(to));
  const int64_t least = to == DType::kUint8 ? 0 : -most - 1;
  return value >= most ? most : value <= least ? least : static_cast<int64_t>(value);
}

void ConvertRun(const Run& run, DType to, DType from, RoundMode mode, double scale) {
  float floats[kLongestRun];
  int64_t integers[kLongestRun];
  const int64_t count = run.count;
  IsFloating(from) ? Load(from, run.sources[0].data, floats, count)
                   : Load(from, run.sources[0].data, integers, count);
  const auto value = [&](int64_t i) { return IsFloating(from) ? floats[i] : ToDouble(integers[i]) * scale; };
  if (!IsFloating(to)) {
    for (int64_t i = 0; i < count; ++i) integers[i] = Saturate(RoundToInteger(value(i), mode), to);
    return Store(to, integers, run.dst.data, count);
  }
  if (to == from) {
    for (int64_t i = 0; i < count; ++i) floats[i] = RoundToInteger(floats[i], mode);
  } else if (!IsFloating(from) || mode > RoundMode::CAST_RINT) {
    for (int64_t i = 0; i < count; ++i) floats[i] = RoundToFloat(value(i), to, mode);
  }
  Store(to, floats, run.dst.data, count);
}

}  // namespace

void Convert(const Extent& extent, Strided dst, Strided src, RoundMode mode, Site site) {
  const DType to = dst.dtype, from = src.dtype;
  const auto pair = [&] { return Join("Cast from ", NameOf(from), " to ", NameOf(to)); };
  const unsigned modes = RoundModes(to, from);
  if (modes == 0) Fail(site, Rule::kDType, "the chip has no ", pair());
  if (!(modes >> static_cast<int>(mode) & 1)) {
    const std::array names{"NONE", "RINT", "FLOOR", "CEIL", "ROUND", "TRUNC", "ODD"};
    Fail(site, Rule::kRoundMode, pair(), " has no CAST_", names[static_cast<int>(mode)]);
  }
  double scale = 1;
  if (from == DType::kInt32 && to == DType::kHalf) {
    const std::optional<float> deq_scale = Core::Current().registers().deq_scale;
    if (!deq_scale) Fail(site, Rule::kUninitialised, pair(), " needs SetDeqScale first");
    scale = *deq_scale;
    mode = RoundMode::CAST_RINT;
  }
  const Lanes lanes = Lanes::Of(extent, std::min(PerRepeat(to), PerRepeat(from)), site);
  if (to == DType::kInt4 || from == DType::kInt4) {
    if (lanes.bits) Fail(site, Rule::kRange, pair(), " under a mask with gaps is not emulated");
    if (lanes.width % 2 || lanes.short_by % 2)
      Fail(site, Rule::kRange, pair(), " needs an even number of elements");
  }
  const Elementwise instruction({"Cast", site}, lanes, dst, {src});
  instruction.CheckUsualStrides();
  instruction.ForEachRun([&](const Run& run) {
    ConvertRun(run, to, from, mode, scale);
    instruction.PassOnFlags(run);
  });
}

}  // namespace mco::emulator
