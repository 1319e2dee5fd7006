// y = x / sqrt(mean(x^2) + eps) * (offset + weight), where x may be a sum with a residual, which is then an
// output too. A row that fits in UB is read once, and a wider one twice.
#pragma once

#include "rms_norm_rows.h"

namespace mco {

template <class T, class W, bool kResidual>
class RmsNormKernel : RmsNormRows<T, W, kResidual> {
  using Base = RmsNormRows<T, W, kResidual>;
  using Base::cut_;
  using Base::queues_;
  using Base::scales_;
  using Base::x_;

 public:
  __aicore__ inline RmsNormKernel(AscendC::TPipe& pipe, GM_ADDR x, GM_ADDR residual, GM_ADDR weight,
                                  GM_ADDR y, GM_ADDR sum, const RmsNormTiling& tiling)
      : Base(pipe, x, residual, weight, tiling, kRmsNormPlanes * tiling.cut.plane),
        y_(TensorAt<T>(y)),
        sum_(TensorAt<T>(sum)) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    do {
      for (int64_t band = AscendC::GetBlockIdx(); band < cut_.bands; band += AscendC::GetBlockNum()) {
        for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) FirstPass(RowTile(cut_, band, chunk));
        scales_.Finish();
        for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) SecondPass(RowTile(cut_, band, chunk));
      }
    } while (scales_.StartAgain());
  }

 private:
  __aicore__ inline void FirstPass(const RowTile& tile) {
    Base::Fetch(tile);
    if constexpr (kResidual) queues_.Write(sum_, x_, tile);
    scales_.Measure(x_, Base::work_, tile);
  }

  __aicore__ inline void SecondPass(const RowTile& tile) {
    if (cut_.chunks > 1) {
      Base::Fetch(tile);
      scales_.Prescale(x_, tile);
    }
    scales_.Scale(x_, tile);
    Base::Weigh(x_, tile);
    queues_.Write(y_, x_, tile);
  }

  GlobalTensor<T> y_;
  GlobalTensor<T> sum_;
};

}  // namespace mco
