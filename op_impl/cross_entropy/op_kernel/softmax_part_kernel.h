// What some columns of the logits contribute to each token's softmax.
#pragma once

#include "row_softmax.h"

namespace mco {

template <class T>
class SoftmaxPartKernel {
 public:
  __aicore__ inline SoftmaxPartKernel(AscendC::TPipe& pipe, GM_ADDR logits, GM_ADDR labels, GM_ADDR part,
                                      const CrossEntropyTiling& tiling)
      : cut_(tiling.cut), part_(TensorAt<float>(part)), softmax_(pipe, logits, labels, tiling) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    WriteBands();
    if (softmax_.StartAgain()) WriteBands();
  }

 private:
  __aicore__ inline void WriteBands() {
    for (int64_t band = AscendC::GetBlockIdx(); band < cut_.bands; band += AscendC::GetBlockNum()) {
      const RowTile first(cut_, band, 0);
      const SoftmaxPart& part = softmax_.Measure(band);
      softmax_.Write(part_[kPeakRow * cut_.rows], part.peak, first);
      softmax_.Write(part_[kTotalRow * cut_.rows], part.total, first);
      softmax_.Write(part_[kLabelRow * cut_.rows], part.at_label, first);
      softmax_.Write(part_[kExtraRow * cut_.rows], part.extra, first);
    }
  }

  const RowTiling& cut_;
  GlobalTensor<float> part_;
  RowSoftmax<T> softmax_;
};

}  // namespace mco
