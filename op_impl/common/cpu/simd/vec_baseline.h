// The portable part of vec.h: no intrinsics, and float16 conversions from integer arithmetic.
#pragma once

#include "op_impl/common/cpu/simd/vec_four_lanes.h"

namespace mco {
namespace {

constexpr bool kHasFma = false;

MCO_INLINE Vec Fma(Vec a, Vec b, Vec c) { return a * b + c; }
MCO_INLINE Vec Min(Vec a, Vec b) { return a < b ? a : b; }

constexpr uint32_t kHalfRebias = (127 - 15) << 23;

MCO_INLINE Vec FromHalf(Shorts s) {
  const Bits half = __builtin_convertvector(s, Bits);
  const Ints magnitude = Ints(half & 0x7fffu);
  const Bits normal = (Bits(magnitude) << 13) + kHalfRebias;
  const Bits subnormal = Bits(__builtin_convertvector(magnitude, Vec) * 0x1p-24f);
  const Bits bits = magnitude < 0x0400 ? subnormal : magnitude < 0x7c00 ? normal : normal | 0x7f800000u;
  return Vec(bits | ((half & 0x8000u) << 16));
}

MCO_INLINE Shorts ToHalf(Vec v) {
  const Vec size = Abs(v);
  const Bits bits = Bits(size);
  const Bits normal = (bits - kHalfRebias + 0xfffu + ((bits >> 13) & 1u)) >> 13;
  // Floats next to 0.5 are 2^-24 apart, as float16 subnormals are, so the addition rounds for us.
  const Bits subnormal = Bits(size + 0.5f) - Bits(Splat(0.5f));
  const Bits special = size == size ? Bits{} + 0x7c00u : Bits{} + 0x7e00u;
  const Bits half = size < 0x1p-14f ? subnormal : size < 0x1p16f ? normal : special;
  return __builtin_convertvector(half | ((Bits(v) >> 16) & 0x8000u), Shorts);
}

}  // namespace
}  // namespace mco
