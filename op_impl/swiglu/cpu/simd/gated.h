// A gated activation and its gradient, as precisely as results of type T need them.
//
// Both come in two halves: Open is the exponential, which is slow, and Gated or GatedGradient the rest.
#pragma once

#include "op_impl/swiglu/cpu/simd/activations.h"

namespace mco {
namespace {

// The minimax polynomials for (2^r - 1) / r on |r| <= 1/2, with relative errors in 2^r of 1.1e-4 and 3e-6.
// The first is under a quarter of float16's last place. The gradient's terms cancel near its zero.
constexpr float kExp2OfResult[] = {0.0550089309f, 0.242210969f, 0.693282928f};
constexpr float kExp2OfGradient[] = {0.00958285322f, 0.0559064262f, 0.240240986f, 0.693124193f};

// 1 + exp(-z), which is infinite below z = -88.4.
template <size_t kTerms>
MCO_INLINE Vec Denominator(Vec z, const float (&polynomial)[kTerms]) {
  constexpr float kLog2E = 1.44269504f, kBiased = kRounder + 127;
  const Bits capped = Bits(Min(Splat(88.0f), z)), least = Bits(Splat(-88.7f));
  z = Vec(capped < least ? capped : least);  // a lower negative number has greater bits
  // -z log2(e) = n + r, with n whole and from -127 to 128: as an exponent, those give 0 and infinity.
  const Vec rounded = Fma(z, Splat(-kLog2E), Splat(kBiased));
  const Vec r = Fma(z, Splat(-kLog2E), kBiased - rounded);
  Vec p = Splat(polynomial[0]);
#pragma GCC unroll 4
  for (size_t i = 1; i < kTerms; ++i) p = Fma(p, r, Splat(polynomial[i]));
  return Fma(Fma(p, r, Splat(1)), Vec(Bits(rounded) << 23), Splat(1));
}

template <class T>
constexpr bool kIs16Bit = sizeof(T) == 2;

// For 16 bits that denominator. For float32 exp(-|z|), which keeps its precision on both sides.
template <class T, bool kGradient, class Act>
MCO_INLINE Vec Open(Act act, Vec gate) {
  const Vec z = act.Z(act.G(gate));
  if constexpr (!kIs16Bit<T>) return ExpOfMinusAbs(z);
  return kGradient ? Denominator(z, kExp2OfGradient) : Denominator(z, kExp2OfResult);
}

template <class T, class Act>
MCO_INLINE Vec Gated(Act act, Vec gate, Vec opened, Vec up) {
  const Vec g = act.G(gate);
  return (kIs16Bit<T> ? g / opened : Silu({g, opened})) * act.U(up);
}

// {dgate, dup}
template <class T, class Act>
MCO_INLINE VecPair GatedGradient(Act act, Vec dy, Vec gate, Vec opened, Vec up) {
  const Vec g = act.G(gate);
  Vec sigmoid, bend;  // bend is sigmoid * (1 - sigmoid)
  if constexpr (kIs16Bit<T>) {
    sigmoid = 1 / opened;
    bend = Fma(-sigmoid, sigmoid, sigmoid);
  } else {
    // sigmoid and 1 - sigmoid are these two, in an order that the sign decides: nothing cancels.
    const Vec larger = 1 / (1 + opened), smaller = opened * larger;
    sigmoid = g < 0 ? smaller : larger;
    bend = smaller * larger;
  }
  const Vec slope = Fma(g, bend * act.Slope(g), sigmoid) * act.GatePasses(gate);
  // The slope reaches 1.13. Halved, its product with up cannot overflow and turn dy = 0 into NaN.
  return {slope * 0.5f * act.U(up) * dy * 2.0f, g * sigmoid * (dy * act.UpPasses(up))};
}

}  // namespace
}  // namespace mco
