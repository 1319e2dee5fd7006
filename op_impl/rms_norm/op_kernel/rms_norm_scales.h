// The scale of each row of a tile: 1 / sqrt(mean(x^2) + eps).
//
// Squares of float32 and bfloat16 values can leave float32's range. That is rare, and guarding against it
// costs a third of the time. So a core first works unguarded, and notes how far its scales stray from 1.
// If any strayed too far it starts again, and then first multiplies each row by a `prescale`: the power of
// two that brings the row's largest value into range. That is exact, and 1 for the rows that were in range.
//   scale = 1 / sqrt(mean((x prescale)^2) + eps prescale^2)      normed = x prescale scale
#pragma once

#include "head_sized_rows.h"
#include "pairs.h"

namespace mco {

class RowScales {
 public:
  // Measure's scratch holds `work_rows`, a multiple of 8: all `lanes`, or at least half if they are
  // head-sized. Without `can_stray`, as in float16, only an extreme eps can take a scale out of range.
  __aicore__ inline RowScales(AscendC::TPipe& pipe, const NormConstants& constants, uint32_t lanes,
                              uint32_t work_rows, bool can_stray)
      : t_(constants),
        lanes_(lanes),
        work_rows_(work_rows),
        can_stray_(can_stray || t_.eps > kFarthest || t_.eps < kLeastSafeEps),
        blocks_(ReserveFloats(pipe, (t_.head_sized ? 2 : 1) * kBlockFloats * lanes_)),
        prescale_(ReserveFloats(pipe, kVectors * lanes_)),
        scale_(prescale_[lanes_]),
        inverse_(scale_[lanes_]),
        total_(inverse_[lanes_]),
        farthest_(total_[lanes_]),
        part_(farthest_[2 * lanes_]),
        widths_(part_[lanes_]),
        peak_(widths_[lanes_]),
        squares_(pipe, lanes_) {
    // For widths_. The other vectors need some value in range, for the lanes that have no row.
    AscendC::Duplicate(prescale_, t_.width, kVectors * lanes_);
  }

  // Prescales the tile and adds its squares to its rows' sums. Call it for each chunk in turn.
  // `other_sum`, if any, is a sum over the earlier chunks that is proportional to the prescale.
  __aicore__ inline void Measure(const LocalTensor<float>& x, const LocalTensor<float>& work,
                                 const RowTile& tile, RunningSum* other_sum = nullptr) {
    if (guarded_) UpdatePrescale(x, work, tile, other_sum);
    Prescale(x, tile);
    SumProducts(part_, x, x, work, tile);
    if (!t_.chunked) return;
    if (tile.column == 0) squares_.Clear();
    squares_.Add(part_, lanes_);
  }

  // Each row's sum of a b.
  __aicore__ inline void SumProducts(const LocalTensor<float>& sums, const LocalTensor<float>& a,
                                     const LocalTensor<float>& b, const LocalTensor<float>& work,
                                     const RowTile& tile) {
    if (t_.head_sized) return SumProductsOfHeads(sums, a, b, work, tile.rows);
    AscendC::Mul(work, a, b, tile.count);
    ReduceRows<Op::kAdd>(sums, work, tile.rows);
  }

  // After the last chunk.
  __aicore__ inline void Finish() {
    FindScales();
    tracked_ = can_stray_;
    if (tracked_) AscendC::Max(farthest_, farthest_, inverse_, 2 * lanes_);  // of the totals too
  }

  // Stands in for Finish, if each row's scale will go through TakeScale.
  __aicore__ inline void FindScales() {
    const LocalTensor<float> squares = t_.chunked ? squares_.Total() : part_;
    if (guarded_) {
      AscendC::Muls(total_, prescale_, t_.eps, lanes_);
      AscendC::Mul(total_, total_, prescale_, lanes_);
      AscendC::Muls(total_, total_, t_.width, lanes_);
      AscendC::Add(total_, squares, total_, lanes_);
    } else {
      AscendC::Adds(total_, squares, t_.eps * t_.width, lanes_);
    }
    AscendC::Div(inverse_, widths_, total_, lanes_);
    AscendC::Sqrt(scale_, inverse_, lanes_);  // Rsqrt is a rough estimate
  }

  // Once the scalar unit has waited for FindScales.
  __aicore__ inline float TakeScale(uint32_t row) {
    const float scale = scale_.GetValue(row), square = total_.GetValue(row) * t_.inverse_width;
    if (can_stray_ && !(scale <= kFarthest && square <= kFarthest * kFarthest)) strayed_ = true;
    return scale;
  }

  // After the last band: whether the core has to start again, guarded.
  __aicore__ inline bool StartAgain() {
    if (guarded_) return false;
    if (tracked_) {
      AscendC::Muls(farthest_[lanes_], farthest_[lanes_], t_.inverse_width, lanes_);
      ReduceRows<Op::kMax>(peak_, farthest_, OneRow(2 * lanes_));
      Synchronise<AscendC::HardEvent::V_S>();
      strayed_ = !(peak_.GetValue(0) <= kFarthest * kFarthest);
    }
    guarded_ = strayed_;
    if (guarded_) AscendC::PipeBarrier<PIPE_ALL>();  // the results will be overwritten
    return guarded_;
  }

  __aicore__ inline void Prescale(const LocalTensor<float>& plane, const RowTile& tile) {
    if (guarded_) MultiplyRows(plane, prescale_, tile);
  }

  __aicore__ inline void Scale(const LocalTensor<float>& plane, const RowTile& tile) {
    MultiplyRows(plane, scale_, tile);
  }

  // plane = plane * factors + terms, with a factor for each row.
  __aicore__ inline void MultiplyAndAdd(const LocalTensor<float>& plane, const LocalTensor<float>& factors,
                                        const LocalTensor<float>& terms, const RowTile& tile) {
    Combine<Op::kMulAdd>(plane, terms, PerRow(blocks_, factors, tile.rows.count), tile.rows);
  }

  __aicore__ inline const LocalTensor<float>& scale() const { return scale_; }

  // width / scale^2
  __aicore__ inline const LocalTensor<float>& total() const { return total_; }

  // The prescales, the scales, and a third value for each row, which is the caller's after Finish.
  __aicore__ inline const LocalTensor<float>& saved() const { return prescale_; }

 private:
  // A row whose scale is within kFarthest of 1 has a peak between the other two.
  static constexpr float kFarthest = 0x1p22f, kLeastSafePeak = 0x1p-24f, kGreatestSafePeak = 0x1p42f;
  static constexpr float kLeastSafeEps = 0x1p-126f;  // a row of zeros takes its inverse
  static constexpr uint32_t kVectors = 9;            // from prescale_ to peak_

  __aicore__ inline void MultiplyRows(const LocalTensor<float>& plane, const LocalTensor<float>& factors,
                                      const RowTile& tile) {
    if (t_.head_sized && tile.count >= kLargeTile) return MultiplyHeads(plane, factors, blocks_, tile.rows);
    Combine<Op::kMul>(plane, plane, PerRow(blocks_, factors, tile.rows.count), tile.rows);
  }

  // A later chunk may hold a larger value, and then the sums so far shrink with the prescale.
  __aicore__ inline void UpdatePrescale(const LocalTensor<float>& x, const LocalTensor<float>& work,
                                        const RowTile& tile, RunningSum* other_sum) {
    constexpr uint32_t kFractionBits = 23;
    Rows rows = tile.rows;
    for (uint32_t row = 0; row < tile.rows.count; row += work_rows_) {
      rows.count = Lesser(work_rows_, tile.rows.count - row);
      const uint32_t at = row * rows.ub_pitch;
      AscendC::Abs(work, x[at], Lesser(rows.count * rows.ub_pitch, tile.count - at));
      ReduceRows<Op::kMax>(part_[row], work, rows);
    }
    AscendC::ShiftRight(As<uint32_t>(part_), As<uint32_t>(part_), kFractionBits, lanes_);
    AscendC::ShiftLeft(As<uint32_t>(part_), As<uint32_t>(part_), kFractionBits, lanes_);
    AscendC::Mins(part_, part_, 0x1p127f, lanes_);  // not infinity
    if (tile.column == 0) AscendC::Duplicate(peak_, t_.least_peak, lanes_);
    AscendC::Max(peak_, peak_, part_, lanes_);
    AscendC::Maxs(part_, peak_, kLeastSafePeak, lanes_);
    AscendC::Mins(part_, part_, kGreatestSafePeak, lanes_);
    if (tile.column > 0) {
      const LocalTensor<float> ratio = total_;  // which is free until Finish
      AscendC::Div(ratio, part_, peak_, lanes_);
      AscendC::Div(ratio, ratio, prescale_, lanes_);
      squares_.Multiply(ratio);
      squares_.Multiply(ratio);
      if (other_sum != nullptr) other_sum->Multiply(ratio);
    }
    AscendC::Div(prescale_, part_, peak_, lanes_);
  }

  const NormConstants& t_;
  const uint32_t lanes_;
  const uint32_t work_rows_;
  const bool can_stray_;
  bool tracked_ = false;  // farthest_ is in use
  bool strayed_ = false;
  bool guarded_ = false;
  LocalTensor<float> blocks_;
  // One value for each row of the tile.
  LocalTensor<float> prescale_;
  LocalTensor<float> scale_;
  LocalTensor<float> inverse_;   // scale^2
  LocalTensor<float> total_;     // of the squares, each with eps
  LocalTensor<float> farthest_;  // the greatest inverses so far, then the greatest totals
  LocalTensor<float> part_;      // this tile's share of a reduction
  LocalTensor<float> widths_;
  LocalTensor<float> peak_;
  RunningSum squares_;
};

}  // namespace mco
