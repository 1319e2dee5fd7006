// y = gate / (1 + exp(-z)) * up. For SwiGLU z is gate; swiglu_activations.h has the other activations.
//
// CopyIn, Compute and CopyOut only issue instructions, each to its own pipe. The queues make each stage
// wait for the one before, and with two buffers a queue fills one while the next stage drains the other.
#pragma once

#include "swiglu_activations.h"
#include "swiglu_forms.h"

namespace mco {

template <class T, class Activation>
class SwigluKernel {
 public:
  __aicore__ inline SwigluKernel(AscendC::TPipe& pipe, GM_ADDR gate, GM_ADDR up, GM_ADDR y,
                                 const SwigluTiling& t)
      : t_(t), act_(t), x_(gate, up, t, t.bypass_l2), y_(TensorAt<T>(y)) {
    pipe.InitBuffer(scratch_, kSwigluScratch * t.plane * sizeof(float));
    pipe.InitBuffer(in_, t.buffers, kSwigluInputs * t.plane * sizeof(T));
    pipe.InitBuffer(out_, t.buffers, kSwigluOutputs * t.plane * sizeof(T));
    x_.InitInput(pipe);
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
    LocalTensor<T> x = in_.AllocTensor<T>();
    x_.CopyIn(x, tile);
    in_.EnQue(x);
  }

  __aicore__ inline void Compute(uint32_t n) {
    const LocalTensor<float> gate = scratch_.Get<float>(), up = gate[t_.plane], work = up[t_.plane];
    LocalTensor<T> x = in_.DeQue<T>();
    x_.ToPlanes(gate, x, n);
    in_.FreeTensor(x);

    act_.Prepare(gate, up, n);
    act_.MinusZ(work, gate, n);
    AscendC::Exp(work, work, n);
    AscendC::Adds(work, work, 1.0f, n);
    AscendC::Div(work, gate, work, n);  // 0, not NaN, where exp overflowed
    AscendC::Mul(work, work, up, n);

    LocalTensor<T> y = out_.AllocTensor<T>();
    Narrow(y, work, n);
    out_.EnQue(y);
  }

  __aicore__ inline void CopyOut(const SwigluTile& tile) {
    LocalTensor<T> y = out_.DeQue<T>();
    Store(y_[tile.start], y, tile.rows);
    out_.FreeTensor(y);
  }

  const SwigluTiling& t_;
  const Activation act_;
  GateAndUp<T> x_;
  GlobalTensor<T> y_;
  InQueue in_;
  OutQueue out_;
  Scratch scratch_;
};

}  // namespace mco
