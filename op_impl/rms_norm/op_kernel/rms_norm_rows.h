// What RMSNorm and its gradient share: the rows of x (+ residual), their scales, and the weight.
#pragma once

#include "rms_norm_scales.h"

namespace mco {

template <class T, class W, bool kResidual, class Queues = RowQueues>
class RmsNormRows {
 protected:
  // `floats` holds the planes, end to end. The weight follows, so that neighbours are in different banks.
  __aicore__ inline RmsNormRows(AscendC::TPipe& pipe, GM_ADDR x, GM_ADDR residual, GM_ADDR weight,
                                const RmsNormTiling& tiling, uint32_t floats)
      : cut_(tiling.cut),
        work_(ReserveFloats(pipe, floats)),
        x_(work_[cut_.plane]),
        weight_(pipe, weight, cut_.tile_columns, tiling.norm.offset),
        queues_(pipe, cut_.buffers),
        scales_(pipe, tiling.norm, cut_.lanes, cut_.lanes, !AscendC::IsSameType<T, half>::value),
        x_source_(TensorAt<T>(x, cut_.bypass_l2)),
        residual_source_(TensorAt<T>(residual, cut_.bypass_l2)) {}

  __aicore__ inline void Fetch(const RowTile& tile) {
    queues_.Read(x_, x_source_, tile);
    if constexpr (kResidual) {
      queues_.Read(work_, residual_source_, tile);
      AscendC::Add(x_, x_, work_, tile.count);
    }
  }

  __aicore__ inline void Weigh(const LocalTensor<float>& plane, const RowTile& tile) {
    Combine<Op::kMul>(plane, plane, PerColumn(weight_.For(tile, queues_)), tile.rows);
  }

  const RowTiling& cut_;
  LocalTensor<float> work_;
  LocalTensor<float> x_;
  ColumnValues<W> weight_;
  Queues queues_;
  RowScales scales_;
  GlobalTensor<T> x_source_;

 private:
  GlobalTensor<T> residual_source_;
};

}  // namespace mco
