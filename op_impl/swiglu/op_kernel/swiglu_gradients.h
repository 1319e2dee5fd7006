// dup = dy * f(gate) and dgate = dy * up * f'(gate), for an activation f(g) = g * sigmoid(z(g)).
//
// f'(g) = sigmoid * (1 + z'(g) * t), where t = g * (1 - sigmoid).
//
// A Gradient owns the float32 planes. The kernel fills gate(), the plane after it with up, and dy(). Apply
// then leaves dgate and dup in the place of gate and up.
#pragma once

#include "swiglu_activations.h"
#include "swiglu_forms.h"

namespace mco {

constexpr float kLargestFloat = 3.402823466e38f;

// What every activation's gradient starts with.
template <class T>
class SigmoidTerms {
 public:
  static constexpr bool kIsFloat = sizeof(T) == sizeof(float);

  __aicore__ inline explicit SigmoidTerms(const Floats& block) : ones_(block) {
    AscendC::Duplicate(ones_, 1.0f, kBlockFloats);
  }

  // One of f and t takes the place of g, and the other that of `spare`.
  __aicore__ inline static Floats F(const Floats& g, const Floats& spare) { return kIsFloat ? g : spare; }
  __aicore__ inline static Floats Tail(const Floats& g, const Floats& spare) { return kIsFloat ? spare : g; }

  // g - f cancels for large gates, which only a float32 result shows. For that t is f * exp(-z), and
  // the exponential has to be finite: where it is not, f is 0.
  template <class Activation>
  __aicore__ inline void Compute(const Activation& act, const Floats& sigmoid, const Floats& g,
                                 const Floats& spare, uint32_t n) const {
    const Floats f = F(g, spare), t = Tail(g, spare);
    act.MinusZ(sigmoid, g, n);
    AscendC::Exp(sigmoid, sigmoid, n);
    if constexpr (kIsFloat) AscendC::Mins(t, sigmoid, kLargestFloat, n);
    AscendC::Adds(sigmoid, sigmoid, 1.0f, n);
    // Reciprocal is only a rough estimate. Strides of 0 repeat the block of ones.
    AscendC::Div(sigmoid, ones_, sigmoid, uint64_t{kRepeatFloats}, RepeatsOf(n), {1, 0, 1, 8, 0, 8});
    AscendC::Mul(f, g, sigmoid, n);
    if constexpr (kIsFloat) {
      AscendC::Mul(t, t, f, n);
    } else {
      AscendC::Sub(t, g, f, n);
    }
  }

 private:
  const Floats ones_;
};

// SwiGLU and GeGLU. Two sources that are an odd number of planes apart lie in different banks. For 16 bits
// nearly all do.
template <class T, class Activation>
class Gradient {
 public:
  __aicore__ inline Gradient(AscendC::TPipe& pipe, const SwigluTiling& t)
      : plane_(t.plane),
        planes_(ReserveFloats(pipe, kPlanes * t.plane + kRepeatFloats)),
        terms_(planes_[kPlanes * t.plane]),
        act_(t) {}

  __aicore__ inline Floats gate() const { return planes_[plane_]; }
  __aicore__ inline Floats dy() const { return planes_[3 * plane_]; }

  __aicore__ inline void Apply(uint32_t n) const {
    const Floats spare = planes_, g = gate(), up = g[plane_], sigmoid = dy()[plane_];
    const Floats f = terms_.F(g, spare), t = terms_.Tail(g, spare), slope = t, product = sigmoid;
    if constexpr (kIsGelu) {
      const Floats dz = sigmoid[plane_];  // z'(g)
      AscendC::Mul(dz, g, g, n);
      AscendC::Mins(dz, dz, kGeluFlatSquare, n);
      AscendC::Muls(dz, dz, 3 * kGeluCubic, n);
      AscendC::Adds(dz, dz, kGeluLinear, n);
      terms_.Compute(act_, sigmoid, g, spare, n);
      AscendC::Mul(t, t, sigmoid, n);
      AscendC::FusedMulAdd(t, dz, sigmoid, n);  // t * dz + sigmoid
    } else {
      terms_.Compute(act_, sigmoid, g, spare, n);
      AscendC::FusedMulAdd(t, sigmoid, sigmoid, n);
    }

    // The slope reaches 1.13, so slope * up can overflow, and a dy of 0 would then give NaN.
    constexpr bool kHalves = !AscendC::IsSameType<T, half>::value;
    if constexpr (kHalves) AscendC::Muls(slope, slope, 0.5f, n);
    AscendC::Mul(product, slope, up, n);
    AscendC::Mul(up, f, dy(), n);
    AscendC::Mul(g, product, dy(), n);
    if constexpr (kHalves) AscendC::Muls(g, g, 2.0f, n);
  }

 private:
  static constexpr bool kIsGelu = AscendC::IsSameType<Activation, GeluGate>::value;
  static constexpr uint32_t kPlanes = kSwigluGradScratch + (kIsGelu ? 1 : 0);

  const uint32_t plane_;
  const Floats planes_;
  const SigmoidTerms<T> terms_;
  const Activation act_;
};

// Clamped SwiGLU. A comparison notes what is clamped, with a bit for each element, and Select later puts
// zeros there. Its planes are a multiple of 256 elements, so one instruction serves gate and up together,
// bits and all. Their two planes start in one half of the banks, and the other three in the other.
template <class T>
class Gradient<T, ClampedGate> {
 public:
  __aicore__ inline Gradient(AscendC::TPipe& pipe, const SwigluTiling& t)
      : plane_(t.plane),
        c_(t.clamping),
        planes_(ReserveFloats(pipe, kSwigluGradScratch * t.plane + kRepeatFloats + PassFloats(t.plane))),
        passes_(As<uint8_t>(dy()[3 * t.plane])),
        terms_(dy()[3 * t.plane + t.plane / 16]),
        act_(t) {}

  __aicore__ inline Floats gate() const { return planes_; }
  __aicore__ inline Floats dy() const { return planes_[2 * plane_ + kRepeatFloats]; }

  __aicore__ inline void Apply(uint32_t n) const {
    const Floats up = gate()[plane_], g = dy()[plane_], u = g[plane_];
    AscendC::Mins(g, gate(), c_.limit, plane_ + n);
    AscendC::Maxs(u, u, -c_.limit, n);
    AscendC::Compare(passes_, g, gate(), AscendC::CMPMODE::EQ, plane_ + AlignUp(n, kRepeatFloats));
    AscendC::Adds(u, u, c_.up_offset, n);

    const Floats sigmoid = gate(), f = terms_.F(g, up), t = terms_.Tail(g, up);
    terms_.Compute(act_, sigmoid, g, up, n);
    const bool limited = c_.limit <= kLargestFloat;
    if (limited && terms_.kIsFloat) {
      ZeroClamped(sigmoid, passes_, n);
      ZeroClamped(f, passes_[plane_ / 8], n);
    } else if (limited) {
      ZeroClamped(sigmoid, passes_, plane_ + n);  // and f, which follows
    }
    const Floats slope = sigmoid, product = sigmoid;
    AscendC::Mul(t, t, sigmoid, n);
    AscendC::Axpy(slope, t, c_.alpha, n);

    // As above, where u can come near the largest float.
    const bool halves = !AscendC::IsSameType<T, half>::value &&
                        (c_.limit > 1e38f || c_.up_offset > 1e38f || c_.up_offset < -1e38f);
    if (halves) AscendC::Muls(slope, slope, 0.5f, n);
    AscendC::Mul(product, slope, u, n);
    // dup has to show a NaN in gate or up, which Select hides. Adding 0 times a value that depends on them
    // brings it back. Without a limit, `product` may be infinite where dup is not, and dgate must stay so.
    if (limited) AscendC::Axpy(dy(), product, 0.0f, n);
    AscendC::Mul(gate(), product, dy(), n);
    if (!limited) AscendC::Axpy(dy(), u, 0.0f, n);
    AscendC::Mul(up, f, dy(), n);
    if (halves) AscendC::Muls(gate(), gate(), 2.0f, n);
  }

 private:
  using Bits = LocalTensor<uint8_t>;

  // Room for the bits and the ones. It ends on a repeat, as the buffers after it should start.
  __aicore__ inline static uint32_t PassFloats(uint32_t plane) {
    return AlignUp(plane / 16 + kBlockFloats, kRepeatFloats);
  }

  __aicore__ inline static void ZeroClamped(const Floats& x, const Bits& passes, uint32_t n) {
    AscendC::Select(x, passes, x, 0.0f, AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, n);
  }

  const uint32_t plane_;
  const Clamping c_;
  const Floats planes_;
  const Bits passes_;  // of gate, then of up
  const SigmoidTerms<T> terms_;
  const ClampedGate act_;
};

}  // namespace mco
