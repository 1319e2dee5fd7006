// silu(g) = g * sigmoid(g) and its derivative, for every float g.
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

struct Gate {
  Vec value;
  Vec exp;  // of -|value|
};

MCO_INLINE Gate GateOf(Vec value) { return {value, ExpOfMinusAbs(value)}; }

constexpr int64_t kMostGates = 256;

// Calls body(offset, lanes, gate) over [0, count), for the gates that load(offset, lanes) gives.
// One loop would be a chain too long for the processor to overlap with the next; two short ones are faster.
template <class LoadGate, class Body>
MCO_INLINE void ForGates(int64_t count, LoadGate load, Body body) {
  Gate gates[kMostGates / kLanes];
  Gate* next = gates;
  ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA { *next++ = GateOf(load(i, lanes)); });
  next = gates;
  ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA { body(i, lanes, *next++); });
}

MCO_INLINE Vec Silu(Gate g) { return (g.value < 0 ? g.value * g.exp : g.value) / (1 + g.exp); }

// The gradients of silu(gate) * up, as {dgate, dup}.
MCO_INLINE VecPair SwigluGradient(Vec dy, Gate g, Vec up) {
  // sigmoid and 1 - sigmoid are these two, in an order that the sign decides: nothing cancels.
  const Vec gate = g.value, larger = 1 / (1 + g.exp), smaller = g.exp * larger;
  const Vec sigmoid = gate < 0 ? smaller : larger;
  const Vec slope = Fma(gate, smaller * larger, sigmoid);
  // The slope reaches 1.1. Halved, its product with up cannot overflow and turn dy = 0 into NaN.
  return {slope * 0.5f * up * dy * 2.0f, gate * sigmoid * dy};
}

}  // namespace
}  // namespace mco
