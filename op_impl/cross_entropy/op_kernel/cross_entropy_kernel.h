// The loss of whole rows of logits.
#pragma once

#include "row_softmax.h"

namespace mco {

template <class T>
class CrossEntropyKernel {
 public:
  __aicore__ inline CrossEntropyKernel(AscendC::TPipe& pipe, GM_ADDR logits, GM_ADDR labels, GM_ADDR loss,
                                       GM_ADDR peak, GM_ADDR total, const CrossEntropyTiling& tiling)
      : t_(tiling),
        loss_(TensorAt<float>(loss)),
        peak_(TensorAt<float>(peak)),
        total_(TensorAt<float>(total)),
        softmax_(pipe, logits, labels, tiling) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    for (int64_t band = AscendC::GetBlockIdx(); band < t_.cut.bands; band += AscendC::GetBlockNum()) {
      const RowTile first(t_.cut, band, 0);
      const SoftmaxPart& whole = softmax_.Measure(band);
      FindLosses(whole, softmax_.Spare(), t_.smoothing, first.rows.count);
      softmax_.Write(loss_, whole.at_label, first);
      softmax_.Write(peak_, whole.peak, first);
      softmax_.Write(total_, whole.total, first);
    }
  }

 private:
  const CrossEntropyTiling& t_;
  GlobalTensor<float> loss_;
  GlobalTensor<float> peak_;
  GlobalTensor<float> total_;
  RowSoftmax<T> softmax_;
};

}  // namespace mco
