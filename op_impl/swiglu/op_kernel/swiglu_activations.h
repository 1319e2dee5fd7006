// The activations of the gated kernels. Each gives y = g * sigmoid(z(g)) * u, for a z with the sign of g.
//
//   Prepare(gate, up, n)       turns gate and up into g and u
//   MinusZ(to, g, n)           to = -z(g)
//   TimesSlope(to, e, g, n)    to = z'(g) * e, at most the largest float
//   PrepareGrad(...)           Prepare for the gradient, with `scratch`; returns the dy that reaches up
#pragma once

#include "common.h"
#include "swiglu_tiling.h"

namespace mco {

using Floats = LocalTensor<float>;
constexpr float kLargestFloat = 3.402823466e38f;

// SwiGLU: z = g.
struct SiluGate {
  static constexpr uint32_t kGradScratch = kSwigluGradScratch;

  __aicore__ inline explicit SiluGate(const SwigluTiling&) {}
  __aicore__ inline void Prepare(const Floats&, const Floats&, uint32_t) const {}
  __aicore__ inline Floats PrepareGrad(const Floats& dy, const Floats&, const Floats&, const Floats&,
                                       uint32_t) const {
    return dy;
  }
  __aicore__ inline void MinusZ(const Floats& to, const Floats& g, uint32_t n) const {
    AscendC::Muls(to, g, -1.0f, n);
  }
  __aicore__ inline void TimesSlope(const Floats& to, const Floats& e, const Floats&, uint32_t n) const {
    AscendC::Mins(to, e, kLargestFloat, n);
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

  __aicore__ inline void TimesSlope(const Floats& to, const Floats& e, const Floats& g, uint32_t n) const {
    AscendC::Mul(to, g, g, n);
    AscendC::Mins(to, to, kGeluFlatSquare, n);
    AscendC::Muls(to, to, 3 * kGeluCubic, n);
    AscendC::Adds(to, to, kGeluLinear, n);
    AscendC::Mul(to, to, e, n);
    AscendC::Mins(to, to, kLargestFloat, n);
  }
};

// Clamped SwiGLU: g = min(gate, limit), u = clip(up, -limit, limit) + up_offset, z = alpha * g.
class ClampedGate {
 public:
  static constexpr uint32_t kGradScratch = kClampedGradScratch;

  __aicore__ inline explicit ClampedGate(const SwigluTiling& t) : c_(t.clamping), plane_(t.plane) {}

  __aicore__ inline void Prepare(const Floats& gate, const Floats& up, uint32_t n) const {
    AscendC::Mins(gate, gate, c_.limit, n);
    AscendC::Mins(up, up, c_.limit, n);
    AscendC::Maxs(up, up, -c_.limit, n);
    AscendC::Adds(up, up, c_.up_offset, n);
  }

  // u is a factor of dgate alone, so making it 0 stops the gradient of a clamped gate.
  __aicore__ inline Floats PrepareGrad(const Floats& dy, const Floats& gate, const Floats& up,
                                       const Floats& scratch, uint32_t n) const {
    const Floats gate_passes = scratch, dy_of_up = scratch[2 * plane_];
    IsWithinLimit(gate_passes, gate, n);
    AscendC::Abs(dy_of_up, up, n);
    IsWithinLimit(dy_of_up, dy_of_up, n);
    AscendC::Mul(dy_of_up, dy_of_up, dy, n);
    Prepare(gate, up, n);
    AscendC::Mul(up, up, gate_passes, n);
    return dy_of_up;
  }

  __aicore__ inline void MinusZ(const Floats& to, const Floats& g, uint32_t n) const {
    AscendC::Muls(to, g, -c_.alpha, n);
  }

  __aicore__ inline void TimesSlope(const Floats& to, const Floats& e, const Floats&, uint32_t n) const {
    AscendC::Muls(to, e, c_.alpha, n);
    AscendC::Mins(to, to, kLargestFloat, n);
  }

 private:
  // 1 up to the limit and 0 past it: a ramp so steep that no float lies on it.
  __aicore__ inline void IsWithinLimit(const Floats& to, const Floats& x, uint32_t n) const {
    AscendC::Adds(to, x, -c_.past_limit, n);
    AscendC::Muls(to, to, -0x1p126f, n);
    AscendC::Mins(to, to, 1.0f, n);
    AscendC::Maxs(to, to, 0.0f, n);
  }

  const Clamping c_;
  const uint32_t plane_;
};

}  // namespace mco
