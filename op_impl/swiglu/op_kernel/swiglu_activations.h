// The activations of the gated kernels. Each gives y = g * sigmoid(z(g)) * u, for a z with the sign of g.
//
//   Prepare(gate, up, n)    turns gate and up into g and u
//   MinusZ(to, g, n)        to = -z(g)
//
// swiglu_gradients.h has their gradients.
#pragma once

#include "common.h"
#include "swiglu_tiling.h"

namespace mco {

using Floats = LocalTensor<float>;

// SwiGLU: z = g.
struct SiluGate {
  __aicore__ inline explicit SiluGate(const SwigluTiling&) {}
  __aicore__ inline void Prepare(const Floats&, const Floats&, uint32_t) const {}
  __aicore__ inline void MinusZ(const Floats& to, const Floats& g, uint32_t n) const {
    AscendC::Muls(to, g, -1.0f, n);
  }
};

// GeGLU: GELU's tanh form, since (1 + tanh(z / 2)) / 2 is sigmoid(z).
struct GeluGate : SiluGate {
  __aicore__ inline explicit GeluGate(const SwigluTiling& t) : SiluGate(t) {}

  __aicore__ inline void MinusZ(const Floats& to, const Floats& g, uint32_t n) const {
    AscendC::Mul(to, g, g, n);
    AscendC::Muls(to, to, -kGeluCubic, n);
    AscendC::Adds(to, to, -kGeluLinear, n);
    AscendC::Mul(to, to, g, n);
  }
};

// Clamped SwiGLU: g = min(gate, limit), u = clip(up, -limit, limit) + up_offset, z = alpha * g.
class ClampedGate {
 public:
  __aicore__ inline explicit ClampedGate(const SwigluTiling& t) : c_(t.clamping) {}

  __aicore__ inline void Prepare(const Floats& gate, const Floats& up, uint32_t n) const {
    AscendC::Mins(gate, gate, c_.limit, n);
    AscendC::Mins(up, up, c_.limit, n);
    AscendC::Maxs(up, up, -c_.limit, n);
    AscendC::Adds(up, up, c_.up_offset, n);
  }

  __aicore__ inline void MinusZ(const Floats& to, const Floats& g, uint32_t n) const {
    AscendC::Muls(to, g, -c_.alpha, n);
  }

 private:
  const Clamping c_;
};

}  // namespace mco
