// dup = dy * f(gate) and dgate = dy * up * f'(gate), for an activation f(g) = g * sigmoid(z(g)).
//
// f'(g) = sigmoid * (1 + z'(g) * t), where t = g * (1 - sigmoid).
#pragma once

#include "swiglu_forms.h"
#include "swiglu_slopes.h"

namespace mco {

template <class T, class Activation>
class SwigluGradKernel {
 public:
  __aicore__ inline SwigluGradKernel(AscendC::TPipe& pipe, GM_ADDR dy, GM_ADDR gate, GM_ADDR up,
                                     GM_ADDR dgate, GM_ADDR dup, const SwigluTiling& t)
      : t_(t),
        planes_(ReserveFloats(pipe, kSwigluGradScratch * t.plane)),
        act_(pipe, t),
        dy_(TensorAt<T>(dy, t.bypass_l2)),
        x_(gate, up, t, t.bypass_l2),
        dx_(dgate, dup, t, false) {
    pipe.InitBuffer(in_, t.buffers, kSwigluGradInputs * t.plane * sizeof(T));
    pipe.InitBuffer(out_, t.buffers, kSwigluGradOutputs * t.plane * sizeof(T));
    x_.InitInput(pipe);
    dx_.InitOutput(pipe);
    ones_ = ReserveFloats(pipe, kBlockFloats);
  }

  __aicore__ inline void Process() {
    KeepInfAndNan();
    AscendC::Duplicate(ones_, 1.0f, kBlockFloats);
    const int64_t core = AscendC::GetBlockIdx();
    for (int64_t i = FirstTile(t_, core), end = FirstTile(t_, core + 1); i < end; ++i) {
      const SwigluTile tile(t_, i);
      CopyIn(tile);
      Compute(tile.count);
      CopyOut(tile);
    }
  }

 private:
  __aicore__ inline void CopyIn(const SwigluTile& tile) {
    LocalTensor<T> inputs = in_.AllocTensor<T>();
    Load(inputs, dy_[tile.start], tile.rows);
    x_.CopyIn(inputs[t_.plane], tile);
    in_.EnQue(inputs);
  }

  // Two sources that are an odd number of planes apart lie in different banks. For 16 bits nearly all do.
  __aicore__ inline void Compute(uint32_t n) {
    const Floats spare = planes_, gate = spare[t_.plane], up = gate[t_.plane], dy = up[t_.plane];
    const Floats sigmoid = dy[t_.plane];
    LocalTensor<T> inputs = in_.DeQue<T>();
    x_.ToPlanes(gate, inputs[t_.plane], n);
    act_.Prepare(gate, up, dy, n);
    Widen(dy, inputs, n);
    in_.FreeTensor(inputs);

    // g - f cancels for large gates, which only a float32 result shows. For that t is f * exp(-z), and
    // the exponential has to be finite: where it is not, f is 0.
    constexpr bool kIsFloat = sizeof(T) == sizeof(float);
    const Floats f = kIsFloat ? gate : spare, t = kIsFloat ? spare : gate;
    act_.MinusZ(sigmoid, gate, n);
    AscendC::Exp(sigmoid, sigmoid, n);
    if constexpr (kIsFloat) AscendC::Mins(t, sigmoid, kLargestFloat, n);
    AscendC::Adds(sigmoid, sigmoid, 1.0f, n);
    Invert(sigmoid, n);
    AscendC::Mul(f, gate, sigmoid, n);
    if constexpr (kIsFloat) {
      AscendC::Mul(t, t, f, n);
    } else {
      AscendC::Sub(t, gate, f, n);
    }
    const Floats slope = act_.Slope(t, sigmoid, n), product = sigmoid;

    // The slope reaches 1.13, so slope * up can overflow, and a dy of 0 would then give NaN.
    const bool halves = !AscendC::IsSameType<T, half>::value && act_.UpMayBeHuge();
    if (halves) AscendC::Muls(slope, slope, 0.5f, n);
    AscendC::Mul(product, slope, up, n);
    AscendC::Mul(t, product, dy, n);
    act_.StopUp(f, dy, up, product, n);
    AscendC::Mul(up, f, dy, n);
    if (halves || kIsFloat) AscendC::Muls(gate, t, halves ? 2.0f : 1.0f, n);  // dgate belongs before dup

    LocalTensor<T> dx = out_.AllocTensor<T>();
    dx_.FromPlanes(dx, gate, n);
    out_.EnQue(dx);
  }

  // By Div, because Reciprocal is a rough estimate. Strides of 0 repeat the block of ones.
  __aicore__ inline void Invert(const Floats& x, uint32_t n) {
    AscendC::Div(x, ones_, x, uint64_t{kRepeatFloats}, RepeatsOf(n), {1, 0, 1, 8, 0, 8});
  }

  __aicore__ inline void CopyOut(const SwigluTile& tile) {
    LocalTensor<T> dx = out_.DeQue<T>();
    dx_.CopyOut(dx, tile);
    out_.FreeTensor(dx);
  }

  const SwigluTiling& t_;
  const Floats planes_;
  Slopes<Activation> act_;
  Floats ones_;
  GlobalTensor<T> dy_;
  GateAndUp<T> x_;
  GateAndUp<T> dx_;
  InQueue in_;
  OutQueue out_;
};

}  // namespace mco
