// The gradient of the gated operators: this file moves the tiles, and swiglu_gradients.h computes.
#pragma once

#include "swiglu_forms.h"
#include "swiglu_gradients.h"

namespace mco {

template <class T, class Activation>
class SwigluGradKernel {
 public:
  __aicore__ inline SwigluGradKernel(AscendC::TPipe& pipe, GM_ADDR dy, GM_ADDR gate, GM_ADDR up,
                                     GM_ADDR dgate, GM_ADDR dup, const SwigluTiling& t)
      : t_(t),
        gradient_(pipe, t),
        dy_(TensorAt<T>(dy, t.bypass_l2)),
        x_(gate, up, t, t.bypass_l2),
        dx_(dgate, dup, t, false) {
    pipe.InitBuffer(in_, t.buffers, kSwigluGradInputs * t.plane * sizeof(T));
    pipe.InitBuffer(out_, t.buffers, kSwigluGradOutputs * t.plane * sizeof(T));
    x_.InitInput(pipe);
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
    x_.CopyIn(inputs, tile);
    Load(inputs[2 * t_.plane], dy_[tile.start], tile.rows);
    in_.EnQue(inputs);
  }

  __aicore__ inline void Compute(uint32_t n) {
    LocalTensor<T> inputs = in_.DeQue<T>();
    x_.ToPlanes(gradient_.gate(), inputs, n);
    Widen(gradient_.dy(), inputs[2 * t_.plane], n);
    in_.FreeTensor(inputs);

    gradient_.Apply(n);

    LocalTensor<T> dx = out_.AllocTensor<T>();
    dx_.FromPlanes(dx, gradient_.gate(), n);
    out_.EnQue(dx);
  }

  __aicore__ inline void CopyOut(const SwigluTile& tile) {
    LocalTensor<T> dx = out_.DeQue<T>();
    dx_.CopyOut(dx, tile);
    out_.FreeTensor(dx);
  }

  const SwigluTiling& t_;
  const Gradient<T, Activation> gradient_;
  GlobalTensor<T> dy_;
  GateAndUp<T> x_;
  GateAndUp<T> dx_;
  InQueue in_;
  OutQueue out_;
};

}  // namespace mco
