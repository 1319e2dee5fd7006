// silu(g) = g * sigmoid(g) and its derivative, for every float g.
#pragma once

#include "op_impl/common/cpu/simd/exp.h"

namespace mco {
namespace {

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
