// dup = dy * silu(gate) and dgate = dy * up * silu'(gate).
//
// With e = exp(-g), silu'(g) = (1 + silu(g) * e) / (1 + e). The usual form has 1 - sigmoid(g) in it,
// which cancels for large gates.
#pragma once

#include "swiglu_forms.h"

namespace mco {

template <class T>
class SwigluGradKernel {
 public:
  __aicore__ inline SwigluGradKernel(AscendC::TPipe& pipe, GM_ADDR dy, GM_ADDR gate, GM_ADDR up,
                                     GM_ADDR dgate, GM_ADDR dup, const SwigluTiling& t)
      : t_(t), dy_(TensorAt<T>(dy, t.bypass_l2)), x_(gate, up, t, t.bypass_l2), dx_(dgate, dup, t, false) {
    pipe.InitBuffer(scratch_, kSwigluGradScratch * t.plane * sizeof(float));
    pipe.InitBuffer(in_, t.buffers, kSwigluGradInputs * t.plane * sizeof(T));
    pipe.InitBuffer(out_, t.buffers, kSwigluGradOutputs * t.plane * sizeof(T));
    dx_.InitOutput(pipe);
  }

  __aicore__ inline void Process() {
    KeepInfAndNan();
    for (int64_t i = AscendC::GetBlockIdx(); i < t_.tiles; i += AscendC::GetBlockNum()) {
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

  // The two sources of every Mul are an odd number of planes apart, and so in different banks.
  __aicore__ inline void Compute(uint32_t n) {
    const LocalTensor<float> dy = scratch_.Get<float>(), gate = dy[t_.plane], up = gate[t_.plane];
    const LocalTensor<float> slope = up[t_.plane], e = slope[t_.plane];
    LocalTensor<T> inputs = in_.DeQue<T>();
    Widen(dy, inputs, n);
    x_.ToPlanes(gate, inputs[t_.plane], n);
    in_.FreeTensor(inputs);

    const float largest = 3.402823466e38f;
    AscendC::Muls(e, gate, -1.0f, n);
    AscendC::Exp(e, e, n);
    AscendC::Adds(slope, e, 1.0f, n);
    AscendC::Div(gate, gate, slope, n);  // silu
    AscendC::Mins(e, e, largest, n);     // where e is inf, silu is 0, and their product would be NaN
    AscendC::Mul(e, e, gate, n);
    AscendC::Adds(e, e, 1.0f, n);
    AscendC::Div(slope, e, slope, n);

    // The slope reaches 1.1, so slope * up can overflow, and a dy of 0 would then give NaN.
    constexpr bool kMayOverflow = !AscendC::IsSameType<T, half>::value;
    if constexpr (kMayOverflow) AscendC::Muls(slope, slope, 0.5f, n);
    AscendC::Mul(slope, slope, up, n);
    AscendC::Mul(up, gate, dy, n);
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
  GlobalTensor<T> dy_;
  GateAndUp<T> x_;
  GateAndUp<T> dx_;
  InQueue in_;
  OutQueue out_;
  Scratch scratch_;
};

}  // namespace mco
