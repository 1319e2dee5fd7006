// The activations of the gated kernels. Each gives y = g * sigmoid(z(g)) * u, for a z with the sign of g.
#pragma once

#include "op_impl/common/cpu/simd/silu.h"
#include "tiling/swiglu_tiling.h"

namespace mco {
namespace {

// SwiGLU.
struct SiluGate {
  MCO_INLINE Vec G(Vec gate) const { return gate; }
  MCO_INLINE Vec U(Vec up) const { return up; }
  MCO_INLINE Vec Z(Vec g) const { return g; }
  MCO_INLINE Vec Slope(Vec) const { return Splat(1); }       // z'(g), finite
  MCO_INLINE Vec GatePasses(Vec) const { return Splat(1); }  // G's derivative
  MCO_INLINE Vec UpPasses(Vec) const { return Splat(1); }    // U's
};

// GeGLU: GELU's tanh form, since (1 + tanh(z / 2)) / 2 is sigmoid(z).
struct GeluGate : SiluGate {
  MCO_INLINE Vec Z(Vec g) const { return Fma(g * g, Splat(kGeluCubic), Splat(kGeluLinear)) * g; }
  MCO_INLINE Vec Slope(Vec g) const {
    return Fma(Min(g * g, Splat(kGeluFlatSquare)), Splat(3 * kGeluCubic), Splat(kGeluLinear));
  }
};

// Clamped SwiGLU. On every instruction set, Min passes on a NaN in its second operand.
struct ClampedGate {
  MCO_INLINE Vec G(Vec gate) const { return Min(Splat(c.limit), gate); }
  MCO_INLINE Vec U(Vec up) const { return Vec(Bits(G(Abs(up))) | (Bits(up) ^ Bits(Abs(up)))) + c.up_offset; }
  MCO_INLINE Vec Z(Vec g) const { return g * c.alpha; }
  MCO_INLINE Vec Slope(Vec) const { return Splat(c.alpha); }
  MCO_INLINE Vec GatePasses(Vec gate) const { return gate > c.limit ? Splat(0) : Splat(1); }
  MCO_INLINE Vec UpPasses(Vec up) const {
    const Vec room = c.limit - Abs(up);
    return room >= 0 ? Splat(1) : room < 0 ? Splat(0) : room;
  }

  Clamping c;
};

}  // namespace
}  // namespace mco
