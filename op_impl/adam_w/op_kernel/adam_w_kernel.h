// With g = clip * gradient, and c1 and c2 the bias corrections 1 - beta^step:
//   m = m - gain1 m + gain1 g      v = v - gain2 v + gain2 g^2
//   w = w - (rate decay w + rate / c1 * m / (sqrt(v) / sqrt(c2) + eps))
// With kMasters, w is a float32 master copy wherever the weight is still its rounding, and both are written.
#pragma once

#include "list_tiles.h"

namespace mco {

struct AdamWAddresses {
  GM_ADDR squares;
  GM_ADDR step;
  GM_ADDR rate;
  GM_ADDR decay;
  GM_ADDR weights;
  GM_ADDR gradients;
  GM_ADDR moment1;
  GM_ADDR moment2;
  GM_ADDR masters;
  GM_ADDR norm;
};

template <class T, class G, bool kMasters>
class AdamWKernel {
 public:
  __aicore__ inline AdamWKernel(AscendC::TPipe& pipe, const AdamWAddresses& at, const AdamWTiling& t)
      : t_(t),
        at_(at),
        g_(ReserveFloats(pipe, kAdamWPlanes * t.cut.plane)),
        work_(g_[t.cut.plane]),
        m_(work_[t.cut.plane]),
        v_(m_[t.cut.plane]),
        queues_(pipe, t.cut.buffers),
        weights_(ListAt(at.weights)),
        gradients_(ListAt(at.gradients)),
        moment1_(ListAt(at.moment1)),
        moment2_(ListAt(at.moment2)),
        masters_(ListAt(kMasters ? at.masters : at.weights)) {
    if constexpr (kMasters)
      unchanged_ = ReserveFloats(pipe, kAdamWMaskFloats).template ReinterpretCast<uint8_t>();
  }

  __aicore__ inline void Process() {
    constexpr float kLargest = 0x1.fffffep127f;
    KeepInfAndNan();
    const float norm = sqrt(TensorAt<float>(at_.squares).GetValue(0));
    const bool finite = norm <= kLargest;
    const int32_t step = TensorAt<int32_t>(at_.step).GetValue(0) + (finite ? 1 : 0);
    if (t_.advance) AscendC::SyncAll();  // every core has read the count before the first writes it
    if (AscendC::GetBlockIdx() == 0) {
      Report(at_.norm, norm);
      if (t_.advance && finite) Report(at_.step, step);
    }
    if (!finite) return;

    const float rate = TensorAt<float>(at_.rate).GetValue(0);
    clip_ = t_.max_norm > 0.0f ? Lesser(1.0f, t_.max_norm / (norm + kClipEps)) : 1.0f;
    shrink_ = rate * TensorAt<float>(at_.decay).GetValue(0);
    stride_ = rate / BiasCorrection(t_.gain1, step);
    root_correction_ = 1.0f / sqrt(BiasCorrection(t_.gain2, step));
    for (ListTiles tiles(t_.cut); tiles.Next();) Update(tiles);
  }

 private:
  // 1 - beta^step, by squaring. It never forms a power of beta, whose difference from 1 would be rounding.
  __aicore__ inline static float BiasCorrection(float gain, int32_t step) {
    float result = 0.0f;
    for (; step > 0; step /= 2) {
      if (step % 2 == 1) result += gain * (1.0f - result);
      gain += gain * (1.0f - gain);
    }
    return result;
  }

  template <class V>
  __aicore__ inline void Report(GM_ADDR output, V value) {
    const LocalTensor<V> buffer = queues_.Allocate<V>();
    AscendC::Duplicate(buffer, value, 1);
    queues_.Send(TensorAt<V>(output), buffer, RowTile(0, 0, 1, 1, 1));
  }

  __aicore__ inline void Update(const ListTiles& tiles) {
    const RowTile tile = tiles.Tile();
    const bool bypass = t_.cut.bypass_l2;
    queues_.Read(g_, tiles.Of<G>(gradients_, bypass), tile);
    AscendC::Muls(g_, g_, clip_, tile.count);
    Blend(m_, tiles.Of<float>(moment1_), t_.gain1, tile);
    AscendC::Mul(g_, g_, g_, tile.count);
    Blend(v_, tiles.Of<float>(moment2_), t_.gain2, tile);

    AscendC::Sqrt(work_, v_, tile.count);
    AscendC::Muls(work_, work_, root_correction_, tile.count);
    AscendC::Adds(work_, work_, t_.eps, tile.count);
    AscendC::Div(work_, m_, work_, tile.count);
    AscendC::Muls(work_, work_, stride_, tile.count);

    const GlobalTensor<T> weight = tiles.Of<T>(weights_);
    if constexpr (kMasters) {
      const GlobalTensor<float> master = tiles.Of<float>(masters_);
      Choose(v_, weight, master, tile);
      Move(v_, weight, tile);
      queues_.Write(master, v_, tile);
    } else {
      queues_.Read(g_, weight, tile);
      Move(g_, weight, tile);
    }
  }

  // Leaves in `to` the master where the weight is its rounding, and else the weight. It overwrites g_ and m_.
  __aicore__ inline void Choose(const LocalTensor<float>& to, const GlobalTensor<T>& weight,
                                const GlobalTensor<float>& master, const RowTile& tile) {
    const LocalTensor<T> rounded = g_.template ReinterpretCast<T>();
    queues_.Read(m_, master, tile);
    Narrow(rounded, m_, tile.count);
    Widen(to, rounded, tile.count);
    queues_.Read(g_, weight, tile);
    AscendC::Compare(unchanged_, g_, to, AscendC::CMPMODE::EQ, tile.count);
    AscendC::Select(to, unchanged_, m_, g_, AscendC::SELMODE::VSEL_TENSOR_TENSOR_MODE, tile.count);
  }

  // Takes the decay and the step in work_ from `plane`, and writes that to the weight.
  __aicore__ inline void Move(const LocalTensor<float>& plane, const GlobalTensor<T>& weight,
                              const RowTile& tile) {
    AscendC::Axpy(work_, plane, shrink_, tile.count);
    AscendC::Sub(plane, plane, work_, tile.count);
    queues_.Write(weight, plane, tile);
  }

  // Moves a moment towards g_, and leaves it in `plane` too.
  __aicore__ inline void Blend(const LocalTensor<float>& plane, const GlobalTensor<float>& moment, float gain,
                               const RowTile& tile) {
    queues_.Read(plane, moment, tile);
    AscendC::Muls(work_, plane, gain, tile.count);
    AscendC::Sub(plane, plane, work_, tile.count);
    AscendC::Axpy(plane, g_, gain, tile.count);
    queues_.Write(moment, plane, tile);
  }

  const AdamWTiling& t_;
  const AdamWAddresses& at_;
  LocalTensor<float> g_;  // then its square, then the weight
  LocalTensor<float> work_;
  LocalTensor<float> m_;
  LocalTensor<float> v_;
  LocalTensor<uint8_t> unchanged_;  // a bit for each element
  RowQueues queues_;
  AscendC::ListTensorDesc weights_;
  AscendC::ListTensorDesc gradients_;
  AscendC::ListTensorDesc moment1_;
  AscendC::ListTensorDesc moment2_;
  AscendC::ListTensorDesc masters_;
  float clip_;
  float shrink_;
  float stride_;
  float root_correction_;
};

}  // namespace mco
