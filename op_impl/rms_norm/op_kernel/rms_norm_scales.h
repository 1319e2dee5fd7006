// The scale of each row of a tile: 1 / sqrt(mean(x^2) + eps).
//
// Squares of float32 and bfloat16 values can leave float32's range. That is rare, and guarding against it
// costs a third of the time. So a core first works unguarded, and notes how far its scales stray from 1.
// If any strayed too far it starts again, and then first multiplies each row by a `prescale`: the power of
// two that brings the row's largest value into range. That is exact, and 1 for the rows that were in range.
//   scale = 1 / sqrt(mean((x prescale)^2) + eps prescale^2)      normed = x prescale scale
#pragma once

#include "pairs.h"
#include "rms_norm_tiling.h"
#include "row_math.h"

namespace mco {

class RowScales {
 public:
  // `work` is a plane that Measure may overwrite.
  __aicore__ inline RowScales(AscendC::TPipe& pipe, const RmsNormTiling& tiling,
                              const LocalTensor<float>& work, bool can_stray)
      : t_(tiling),
        lanes_(tiling.cut.lanes),
        can_stray_(can_stray),
        work_(work),
        prescale_(ReserveFloats(pipe, kRmsNormSaved * lanes_)),
        scale_(prescale_[lanes_]),
        root_(scale_[lanes_]),
        farthest_(ReserveFloats(pipe, 2 * lanes_)),
        part_(ReserveFloats(pipe, lanes_)),
        ratio_(ReserveFloats(pipe, lanes_)),
        peak_(ReserveFloats(pipe, lanes_)),
        ones_(ReserveFloats(pipe, lanes_)),
        blocks_(ReserveFloats(pipe, kBlockFloats * lanes_)),
        squares_(pipe, lanes_) {
    AscendC::Duplicate(ones_, 1.0f, lanes_);
    AscendC::Duplicate(prescale_, 1.0f, lanes_);
    AscendC::Duplicate(part_, 1.0f, lanes_);  // for the lanes that have no row
    AscendC::Duplicate(farthest_, 1.0f, 2 * lanes_);
  }

  // Prescales the tile and adds its squares to its rows' sums. Call it for each chunk in turn.
  // `other_sum`, if any, is a sum over the earlier chunks that is proportional to the prescale.
  __aicore__ inline void Measure(const LocalTensor<float>& x, const RowTile& tile,
                                 RunningSum* other_sum = nullptr) {
    if (guarded_) UpdatePrescale(x, tile, other_sum);
    Prescale(x, tile);
    AscendC::Mul(work_, x, x, tile.count);
    ReduceRows<Op::kAdd>(part_, work_, tile.rows);
    if (t_.cut.chunks == 1) return;
    if (tile.column == 0) squares_.Clear();
    squares_.Add(part_, lanes_);
  }

  // After the last chunk. Div and Sqrt, because Rsqrt is a rough estimate.
  __aicore__ inline void Finish() {
    AscendC::Muls(root_, t_.cut.chunks == 1 ? part_ : squares_.Total(), t_.inverse_width, lanes_);
    if (guarded_) {
      AscendC::Muls(ratio_, prescale_, t_.eps, lanes_);
      AscendC::Mul(ratio_, ratio_, prescale_, lanes_);
      AscendC::Add(root_, root_, ratio_, lanes_);
    } else {
      AscendC::Adds(root_, root_, t_.eps, lanes_);
    }
    AscendC::Sqrt(root_, root_, lanes_);
    AscendC::Div(scale_, ones_, root_, lanes_);
    if (can_stray_) AscendC::Max(farthest_, farthest_, scale_, 2 * lanes_);  // of the roots too
  }

  // After the last band: whether the core has to start again, guarded.
  __aicore__ inline bool StartAgain() {
    if (!can_stray_ || guarded_) return false;
    const uint32_t count = 2 * lanes_;
    ReduceRows<Op::kMax>(peak_, farthest_, OneRow(count));
    Synchronise<AscendC::HardEvent::V_S>();
    guarded_ = !(peak_.GetValue(0) <= kFarthest);
    if (guarded_) AscendC::PipeBarrier<PIPE_ALL>();  // the results will be overwritten
    return guarded_;
  }

  __aicore__ inline void Prescale(const LocalTensor<float>& plane, const RowTile& tile) {
    if (guarded_) MultiplyRows(plane, prescale_, tile);
  }

  __aicore__ inline void Scale(const LocalTensor<float>& plane, const RowTile& tile) {
    MultiplyRows(plane, scale_, tile);
  }

  __aicore__ inline void MultiplyRows(const LocalTensor<float>& plane, const LocalTensor<float>& factors,
                                      const RowTile& tile) {
    Combine<Op::kMul>(plane, plane, PerRow(blocks_, factors, tile.rows.count), tile.rows);
  }

  __aicore__ inline const LocalTensor<float>& scale() const { return scale_; }

  // The prescales, the scales, and a third value for each row, which is the caller's after Finish.
  __aicore__ inline const LocalTensor<float>& saved() const { return prescale_; }

 private:
  // A row whose scale is within kFarthest of 1 has a peak between the other two.
  static constexpr float kFarthest = 0x1p22f, kLeastSafePeak = 0x1p-24f, kGreatestSafePeak = 0x1p42f;

  // A later chunk may hold a larger value, and then the sums so far shrink with the prescale.
  __aicore__ inline void UpdatePrescale(const LocalTensor<float>& x, const RowTile& tile,
                                        RunningSum* other_sum) {
    constexpr uint32_t kFractionBits = 23;
    AscendC::Abs(work_, x, tile.count);
    ReduceRows<Op::kMax>(part_, work_, tile.rows);
    AscendC::ShiftRight(As<uint32_t>(part_), As<uint32_t>(part_), kFractionBits, lanes_);
    AscendC::ShiftLeft(As<uint32_t>(part_), As<uint32_t>(part_), kFractionBits, lanes_);
    AscendC::Mins(part_, part_, 0x1p127f, lanes_);  // not infinity
    if (tile.column == 0) AscendC::Duplicate(peak_, t_.least_peak, lanes_);
    AscendC::Max(peak_, peak_, part_, lanes_);
    AscendC::Maxs(part_, peak_, kLeastSafePeak, lanes_);
    AscendC::Mins(part_, part_, kGreatestSafePeak, lanes_);
    if (tile.column > 0) {
      AscendC::Div(ratio_, part_, peak_, lanes_);
      AscendC::Div(ratio_, ratio_, prescale_, lanes_);
      squares_.Multiply(ratio_);
      squares_.Multiply(ratio_);
      if (other_sum != nullptr) other_sum->Multiply(ratio_);
    }
    AscendC::Div(prescale_, part_, peak_, lanes_);
  }

  const RmsNormTiling& t_;
  const uint32_t lanes_;
  const bool can_stray_;
  bool guarded_ = false;
  LocalTensor<float> work_;
  // One value for each row of the tile.
  LocalTensor<float> prescale_;
  LocalTensor<float> scale_;
  LocalTensor<float> root_;      // 1 / scale
  LocalTensor<float> farthest_;  // the greatest scales so far, then the greatest roots
  LocalTensor<float> part_;      // this tile's share of a reduction
  LocalTensor<float> ratio_;
  LocalTensor<float> peak_;
  LocalTensor<float> ones_;
  LocalTensor<float> blocks_;
  RunningSum squares_;
};

}  // namespace mco
