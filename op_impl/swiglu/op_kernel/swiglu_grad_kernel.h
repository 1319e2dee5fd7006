// dup = dy * f(gate) and dgate = dy * up * f'(gate), for an activation f(g) = g * sigmoid(z(g)).
//
// With e = exp(-z), f'(g) = (1 + f(g) * z'(g) * e) / (1 + e). The usual form has 1 - sigmoid(z) in it,
// which cancels for large gates.
#pragma once

#include "swiglu_activations.h"
#include "swiglu_forms.h"

namespace mco {

template <class T, class Activation>
class SwigluGradKernel {
 public:
  __aicore__ inline SwigluGradKernel(AscendC::TPipe& pipe, GM_ADDR dy, GM_ADDR gate, GM_ADDR up,
                                     GM_ADDR dgate, GM_ADDR dup, const SwigluTiling& t)
      : t_(t),
        act_(t),
        dy_(TensorAt<T>(dy, t.bypass_l2)),
        x_(gate, up, t, t.bypass_l2),
        dx_(dgate, dup, t, false) {
    pipe.InitBuffer(scratch_, Activation::kGradScratch * t.plane * sizeof(float));
    pipe.InitBuffer(in_, t.buffers, kSwigluGradInputs * t.plane * sizeof(T));
    pipe.InitBuffer(out_, t.buffers, kSwigluGradOutputs * t.plane * sizeof(T));
    dx_.InitOutput(pipe);
  }

  __aicore__ inline void Process() {
    KeepInfAndNan();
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

  // The two sources of each Mul here are an odd number of planes apart, and so in different banks.
  __aicore__ inline void Compute(uint32_t n) {
    const LocalTensor<float> dy = scratch_.Get<float>(), gate = dy[t_.plane], up = gate[t_.plane];
    const LocalTensor<float> slope = up[t_.plane], bend = slope[t_.plane];
    LocalTensor<T> inputs = in_.DeQue<T>();
    Widen(dy, inputs, n);
    x_.ToPlanes(gate, inputs[t_.plane], n);
    in_.FreeTensor(inputs);

    const LocalTensor<float> dy_of_up = act_.PrepareGrad(dy, gate, up, slope, n), e = slope;
    act_.MinusZ(e, gate, n);
    AscendC::Exp(e, e, n);
    act_.TimesSlope(bend, e, gate, n);  // finite: where e is inf, f is 0, and their product would be NaN
    AscendC::Adds(e, e, 1.0f, n);
    AscendC::Div(gate, gate, e, n);  // f
    AscendC::Mul(bend, bend, gate, n);
    AscendC::Adds(bend, bend, 1.0f, n);
    AscendC::Div(slope, bend, e, n);

    // The slope reaches 1.13, so slope * up can overflow, and a dy of 0 would then give NaN.
    constexpr bool kMayOverflow = !AscendC::IsSameType<T, half>::value;
    if constexpr (kMayOverflow) AscendC::Muls(slope, slope, 0.5f, n);
    AscendC::Mul(slope, slope, up, n);
    AscendC::Mul(up, gate, dy_of_up, n);
    AscendC::Mul(gate, slope, dy, n);
    if constexpr (kMayOverflow) AscendC::Muls(gate, gate, 2.0f, n);

    LocalTensor<T> dx = out_.AllocTensor<T>();
    dx_.FromPlanes(dx, gate, n);
    out_.EnQue(dx);
  }

  __aicore__ inline void CopyOut(const SwigluTile& tile) {
    LocalTensor<T> dx = out_.DeQue<T>();
    dx_.CopyOut(dx, tile);
    out_.FreeTensor(dx);
  }

  const SwigluTiling& t_;
  const Activation act_;
  GlobalTensor<T> dy_;
  GateAndUp<T> x_;
  GateAndUp<T> dx_;
  InQueue in_;
  OutQueue out_;
  Scratch scratch_;
};

}  // namespace mco
