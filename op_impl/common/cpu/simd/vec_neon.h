// NEON's part of vec.h.
#pragma once

#include <arm_neon.h>

#include "op_impl/common/cpu/simd/vec_four_lanes.h"

namespace mco {
namespace {

constexpr bool kHasFma = true;

MCO_INLINE Vec Fma(Vec a, Vec b, Vec c) {
  return Vec(vfmaq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)));
}
MCO_INLINE Vec Min(Vec a, Vec b) { return Vec(vminq_f32(float32x4_t(a), float32x4_t(b))); }

MCO_INLINE Vec FromHalf(Shorts s) { return Vec(vcvt_f32_f16(float16x4_t(s))); }
MCO_INLINE Shorts ToHalf(Vec v) { return Shorts(vcvt_f16_f32(float32x4_t(v))); }

}  // namespace
}  // namespace mco
