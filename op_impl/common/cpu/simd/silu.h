// silu(g) = g * sigmoid(g), for every float g.
#pragma once

#include "op_impl/common/cpu/simd/exp.h"

namespace mco {
namespace {

struct Gate {
  Vec value;
  Vec exp;  // of minus the magnitude of the sigmoid's argument
};

MCO_INLINE Gate GateOf(Vec value) { return {value, ExpOfMinusAbs(value)}; }

MCO_INLINE Vec Silu(Gate g) { return (g.value < 0 ? g.value * g.exp : g.value) / (1 + g.exp); }

}  // namespace
}  // namespace mco
