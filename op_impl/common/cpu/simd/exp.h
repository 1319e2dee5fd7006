// Exponentials that cannot overflow, and tanh.
#pragma once

#include "op_impl/common/cpu/simd/vec.h"

namespace mco {
namespace {

// Adding this to a float below 2^22 rounds it to the nearest integer, ties to even,
// and leaves that integer in the low bits.
constexpr float kRounder = 0x1.8p23f;

// exp(-|g|), which cannot overflow. The relative error is below 6e-7 down to the subnormals,
// and the result is exactly 0 from |g| = 105 on. What a NaN gives is unspecified.
MCO_INLINE Vec ExpOfMinusAbs(Vec g) {
  const Vec x = Min(Abs(g), Splat(110.0f));
  // -x = n ln 2 - r, with n whole and |r| <= ln 2 / 2.
  const Vec rounded = Fma(x, Splat(-1.44269504f), Splat(kRounder));
  const Vec n = rounded - kRounder;
  const Vec r = kHasFma ? Fma(n, Splat(0.693147181f), x) : x + n * 0.693359375f + n * -2.12194440e-4f;

  // The minimax polynomial for exp(-r). Without a scaling instruction, n is added to the exponent's
  // bits, and the polynomial is lifted by 2^40 so that the sum stays in the normal range.
  constexpr float kLift = kIsa == Isa::avx512 ? 1.0f : 0x1p40f;
  Vec p = Splat(-0.00829031318f * kLift);
  for (float coefficient : {0.0418979377f, -0.166676357f, 0.499991506f, -0.999999702f, 1.0f})
    p = Fma(p, r, Splat(coefficient * kLift));
#if defined(MCO_ISA_AVX512)
  return _mm512_scalef_ps(p, n);
#else
  return Vec(Bits(p) + (Bits(rounded) << 23)) * (1 / kLift);
#endif
}

// exp(x) for x <= 0, as a softmax needs it: NaN stays NaN, and the result is exactly 0 below x = -87.7.
// The relative error is below 1.5e-7.
MCO_INLINE Vec Exp(Vec x) {
  constexpr float kLeast = -88.0f, kBiased = kRounder + 127;
  x = x < kLeast ? Splat(kLeast) : x;
  const Vec rounded = Fma(x, Splat(1.44269504f), Splat(kBiased));
  const Vec n = rounded - kBiased;
  const Vec r = Fma(n, Splat(2.12194440e-4f), Fma(n, Splat(-0.693359375f), x));
  Vec p = Splat(0.00138145597f);
  for (float coefficient : {0.00836873558f, 0.0416683899f, 0.166665205f, 0.499999934f, 1.0f, 1.0f})
    p = Fma(p, r, Splat(coefficient));
  return p * Vec(Bits(rounded) << 23);
}

// The relative error is below 3e-7. Near 0, where 1 - exp would cancel, it is a polynomial.
MCO_INLINE Vec Tanh(Vec x) {
  const Vec size = Abs(x), square = x * x, exp = Exp(size * -2.0f);
  Vec p = Splat(-0.00570422706f);
  for (float coefficient : {0.0206384344f, -0.053739524f, 0.1333144f, -0.333332819f})
    p = Fma(p, square, Splat(coefficient));
  const Vec far = (1 - exp) / (1 + exp);
  return size < 0.625f ? Fma(p * square, x, x) : x < 0 ? -far : far;
}

}  // namespace
}  // namespace mco
