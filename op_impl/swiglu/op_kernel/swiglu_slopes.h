// The steps of swiglu_grad_kernel.h that depend on the activation.
//
//   Prepare(gate, up, spare, n)     turns gate and up into g and u
//   Slope(t, sigmoid, n)            returns sigmoid * (1 + z'(g) * t), in one of those two planes
//   StopUp(f, dy, u, product, n)    makes f * dy the gradient of up. `product` is the slope times u.
//   UpMayBeHuge()                   whether u can come near the largest float
#pragma once

#include "pairs.h"
#include "row_queues.h"
#include "swiglu_activations.h"

namespace mco {

constexpr float kLargestFloat = 3.402823466e38f;

template <class Activation>
class Slopes;

template <>
class Slopes<SiluGate> : public SiluGate {
 public:
  __aicore__ inline Slopes(AscendC::TPipe&, const SwigluTiling& t) : SiluGate(t) {}
  __aicore__ inline void Prepare(const Floats&, const Floats&, const Floats&, uint32_t) {}
  __aicore__ inline void StopUp(const Floats&, const Floats&, const Floats&, const Floats&, uint32_t) {}
  __aicore__ inline bool UpMayBeHuge() const { return true; }

  __aicore__ inline Floats Slope(const Floats& t, const Floats& sigmoid, uint32_t n) {
    AscendC::FusedMulAdd(t, sigmoid, sigmoid, n);  // t * sigmoid + sigmoid
    return t;
  }
};

template <>
class Slopes<GeluGate> : public GeluGate {
 public:
  __aicore__ inline Slopes(AscendC::TPipe& pipe, const SwigluTiling& t)
      : GeluGate(t), dz_(ReserveFloats(pipe, t.plane)) {}
  __aicore__ inline void StopUp(const Floats&, const Floats&, const Floats&, const Floats&, uint32_t) {}
  __aicore__ inline bool UpMayBeHuge() const { return true; }

  __aicore__ inline void Prepare(const Floats& g, const Floats&, const Floats&, uint32_t n) {
    AscendC::Mul(dz_, g, g, n);
    AscendC::Mins(dz_, dz_, kGeluFlatSquare, n);
    AscendC::Muls(dz_, dz_, 3 * kGeluCubic, n);
    AscendC::Adds(dz_, dz_, kGeluLinear, n);
  }

  __aicore__ inline Floats Slope(const Floats& t, const Floats& sigmoid, uint32_t n) {
    AscendC::Mul(t, t, sigmoid, n);
    AscendC::FusedMulAdd(t, dz_, sigmoid, n);
    return t;
  }

 private:
  const Floats dz_;  // z'(g)
};

// Comparisons note what is clamped, with a bit for each element, and Select later puts zeros there.
template <>
class Slopes<ClampedGate> : public ClampedGate {
 public:
  __aicore__ inline Slopes(AscendC::TPipe& pipe, const SwigluTiling& t)
      : ClampedGate(t), gate_passes_(ReserveBits(pipe, t.plane)), up_passes_(ReserveBits(pipe, t.plane)) {}

  __aicore__ inline bool UpMayBeHuge() const {
    return c_.limit > 1e38f || c_.up_offset > 1e38f || c_.up_offset < -1e38f;
  }

  __aicore__ inline void Prepare(const Floats& gate, const Floats& up, const Floats& clipped, uint32_t n) {
    const uint32_t whole = AlignUp(n, kRepeatFloats);  // comparisons take whole repeats
    AscendC::CompareScalar(gate_passes_, gate, c_.limit, AscendC::CMPMODE::LE, whole);
    AscendC::Mins(gate, gate, c_.limit, n);
    AscendC::Mins(clipped, up, c_.limit, n);
    AscendC::Maxs(clipped, clipped, -c_.limit, n);
    AscendC::Compare(up_passes_, clipped, up, AscendC::CMPMODE::EQ, whole);
    AscendC::Adds(up, clipped, c_.up_offset, n);
  }

  __aicore__ inline Floats Slope(const Floats& t, const Floats& sigmoid, uint32_t n) {
    KeepWhere(gate_passes_, sigmoid, n);
    AscendC::Mul(t, t, sigmoid, n);
    AscendC::Axpy(sigmoid, t, c_.alpha, n);
    return sigmoid;
  }

  // Select would hide a NaN in gate or up. Adding 0 times a value that depends on them brings it back.
  // Without a limit, `product` may be infinite where up's gradient is not.
  __aicore__ inline void StopUp(const Floats& f, const Floats& dy, const Floats& u, const Floats& product,
                                uint32_t n) {
    const bool limited = c_.limit <= kLargestFloat;
    if (limited) KeepWhere(up_passes_, f, n);
    AscendC::Axpy(dy, limited ? product : u, 0.0f, n);
  }

 private:
  using Bits = LocalTensor<uint8_t>;

  __aicore__ inline static Bits ReserveBits(AscendC::TPipe& pipe, uint32_t count) {
    return As<uint8_t>(ReserveFloats(pipe, count / 32));
  }

  __aicore__ inline static void KeepWhere(const Bits& bits, const Floats& x, uint32_t n) {
    AscendC::Select(x, bits, x, 0.0f, AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, n);
  }

  const Bits gate_passes_;
  const Bits up_passes_;
};

}  // namespace mco
