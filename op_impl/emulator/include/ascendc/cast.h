// Conversions between dtypes.
#pragma once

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

}  // namespace AscendC

namespace mco::emulator {

void Convert(const Extent& extent, Strided dst, Strided src, AscendC::RoundMode mode, Site site);

}  // namespace mco::emulator

namespace AscendC {

inline void SetDeqScale(half scale) { emu::Core::Current().registers().deq_scale = scale; }

template <class To, class From>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, int64_t count,
          emu::Site site = emu::Here()) {
  emu::Convert(emu::Extent::Counted(count), dst, src, mode, site);
}

template <class To, class From, bool kSetMask = true>
void Cast(const LocalTensor<To>& dst, const LocalTensor<From>& src, RoundMode mode, emu::Mask mask,
          int64_t repeats, const UnaryRepeatParams& p, emu::Site site = emu::Here()) {
  emu::Convert({mask, repeats, kSetMask}, {dst, p.dstBlkStride, p.dstRepStride},
               {src, p.srcBlkStride, p.srcRepStride}, mode, site);
}

inline float ToFloat(bfloat16_t value) { return value; }
inline bfloat16_t ToBfloat16(float value) { return value; }

}  // namespace AscendC
