// What RMSNorm and its gradient share: the rows of x (+ residual), and their scale.
//
// Squares of float32 and bfloat16 values can leave float32's range. So such a row is first multiplied by
// a `prescale`, the power of two that brings its largest value near 1, which is exact. Then
//   scale = 1 / sqrt(mean((x prescale)^2) + eps prescale^2)      normed = x prescale scale
#pragma once

#include "pairs.h"
#include "rms_norm_tiling.h"
#include "row_math.h"

namespace mco {

template <class T, class W, bool kResidual>
class RmsNormRows {
 protected:
  static constexpr bool kPrescales = !AscendC::IsSameType<T, half>::value;

  // Planes lie end to end, and the weight after them, so that neighbours are in different banks.
  __aicore__ inline RmsNormRows(AscendC::TPipe& pipe, GM_ADDR x, GM_ADDR residual, GM_ADDR weight,
                                const RmsNormTiling& tiling, uint32_t planes)
      : t_(tiling),
        cut_(tiling.cut),
        work_(ReserveFloats(pipe, planes * cut_.plane)),
        x_(work_[cut_.plane]),
        weight_(pipe, weight, cut_.tile_columns),
        queues_(pipe, cut_.buffers),
        prescale_(ReserveFloats(pipe, kRmsNormSaved * cut_.lanes)),
        scale_(prescale_[cut_.lanes]),
        part_(ReserveFloats(pipe, cut_.lanes)),
        ratio_(ReserveFloats(pipe, cut_.lanes)),
        x_source_(TensorAt<T>(x, cut_.bypass_l2)),
        residual_source_(TensorAt<T>(residual, cut_.bypass_l2)),
        peak_(ReserveFloats(pipe, cut_.lanes)),
        ones_(ReserveFloats(pipe, cut_.lanes)),
        blocks_(ReserveFloats(pipe, kBlockFloats * cut_.lanes)),
        squares_(pipe, cut_.lanes) {
    AscendC::Duplicate(ones_, 1.0f, cut_.lanes);
    AscendC::Duplicate(prescale_, 1.0f, cut_.lanes);
    AscendC::Duplicate(part_, 1.0f, cut_.lanes);  // for the lanes that have no row
  }

  __aicore__ inline void Fetch(const RowTile& tile) {
    queues_.Read(x_, x_source_, tile);
    if constexpr (kResidual) {
      queues_.Read(work_, residual_source_, tile);
      AscendC::Add(x_, x_, work_, tile.count);
    }
  }

  // Prescales the fetched tile and adds its squares to its rows' sums. Call it for each chunk in turn.
  __aicore__ inline void Measure(const RowTile& tile) {
    if (tile.column == 0) squares_.Clear();
    if constexpr (kPrescales) UpdatePrescale(tile);
    Prescale(tile);
    AscendC::Mul(work_, x_, x_, tile.count);
    ReduceRows<Op::kAdd>(part_, work_, tile.rows);
    squares_.Add(part_, cut_.lanes);
  }

  // After the last chunk. Div and Sqrt, because Rsqrt is a rough estimate.
  __aicore__ inline void FindScale() {
    const uint32_t n = cut_.lanes;
    AscendC::Muls(scale_, squares_.Total(), t_.inverse_width, n);
    if constexpr (kPrescales) {
      AscendC::Muls(ratio_, prescale_, t_.eps, n);
      AscendC::Mul(ratio_, ratio_, prescale_, n);
      AscendC::Add(scale_, scale_, ratio_, n);
    } else {
      AscendC::Adds(scale_, scale_, t_.eps, n);
    }
    AscendC::Sqrt(scale_, scale_, n);
    AscendC::Div(scale_, ones_, scale_, n);
  }

  __aicore__ inline void Prescale(const RowTile& tile) {
    if constexpr (kPrescales) MultiplyRows(x_, prescale_, tile);
  }

  __aicore__ inline void MultiplyRows(const LocalTensor<float>& plane, const LocalTensor<float>& factors,
                                      const RowTile& tile) {
    Combine<Op::kMul>(plane, plane, PerRow(blocks_, factors, tile.rows.count), tile.rows);
  }

  __aicore__ inline void Weigh(const LocalTensor<float>& to, const LocalTensor<float>& from,
                               const RowTile& tile) {
    Combine<Op::kMul>(to, from, PerColumn(weight_.For(tile, queues_)), tile.rows);
  }

  const RmsNormTiling& t_;
  const RowTiling& cut_;
  LocalTensor<float> work_;
  LocalTensor<float> x_;
  ColumnValues<W> weight_;
  RowQueues queues_;
  // One value for each row of the tile.
  LocalTensor<float> prescale_;
  LocalTensor<float> scale_;
  LocalTensor<float> part_;   // this tile's share of a reduction
  LocalTensor<float> ratio_;  // after Measure of a later chunk: the new prescale over the old

 private:
  // A later chunk may hold a larger value, and then the sum so far shrinks with the prescale.
  __aicore__ inline void UpdatePrescale(const RowTile& tile) {
    constexpr uint32_t kFractionBits = 23;
    constexpr float kGreatestPeak = 0x1p100f;  // its reciprocal is a normal number
    const uint32_t n = cut_.lanes;
    AscendC::Abs(work_, x_, tile.count);
    ReduceRows<Op::kMax>(part_, work_, tile.rows);
    AscendC::ShiftRight(As<uint32_t>(part_), As<uint32_t>(part_), kFractionBits, n);
    AscendC::ShiftLeft(As<uint32_t>(part_), As<uint32_t>(part_), kFractionBits, n);
    AscendC::Mins(part_, part_, kGreatestPeak, n);
    if (tile.column == 0) {
      AscendC::Maxs(peak_, part_, t_.least_peak, n);
    } else {
      AscendC::Max(part_, part_, peak_, n);
      AscendC::Div(ratio_, peak_, part_, n);
      Copy(peak_, part_, n);
      squares_.Multiply(ratio_);
      squares_.Multiply(ratio_);
    }
    AscendC::Div(prescale_, ones_, peak_, n);
  }

  GlobalTensor<T> x_source_;
  GlobalTensor<T> residual_source_;
  LocalTensor<float> peak_;
  LocalTensor<float> ones_;
  LocalTensor<float> blocks_;
  RunningSum squares_;
};

}  // namespace mco
