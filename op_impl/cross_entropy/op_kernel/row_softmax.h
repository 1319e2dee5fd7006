// The one pass over a band of logits, which finds each row's SoftmaxPart.
//
// Each row of a tile, or each chunk of a wide row, puts its own peak and sums in a slot. A wide row's slots
// are merged at its end, so it is read once, and its sums are pairwise.
#pragma once

#include "cross_entropy_tokens.h"
#include "softmax_part.h"

namespace mco {

template <class T>
class RowSoftmax {
 public:
  __aicore__ inline RowSoftmax(AscendC::TPipe& pipe, GM_ADDR logits, GM_ADDR labels,
                               const CrossEntropyTiling& tiling)
      : t_(tiling),
        cut_(tiling.cut),
        logits_(TensorAt<T>(logits, cut_.bypass_l2)),
        labels_(labels, tiling),
        z_(ReserveFloats(pipe, cut_.plane)),
        work_(ReserveFloats(pipe, cut_.plane)),
        queues_(pipe, cut_.buffers),
        slots_{ReserveFloats(pipe, kSlotFloats), ReserveFloats(pipe, kSlotFloats),
               ReserveFloats(pipe, kMostTileRows), ReserveFloats(pipe, kSlotFloats)},
        blocks_(ReserveFloats(pipe, kBlockFloats * kMostTileRows)),
        probe_(ReserveFloats(pipe, kMostTileRows)),
        top_(ReserveFloats(pipe, kBlockFloats)) {
    if (t_.with_entropy) AscendC::Duplicate(probe_, 0.0f, kMostTileRows);
  }

  __aicore__ inline const SoftmaxPart& Measure(int64_t band) {
    const RowTile first(cut_, band, 0);
    const uint32_t counted = labels_.Counted(first);
    if (cut_.width < t_.vocabulary) AscendC::Duplicate(slots_.at_label, 0.0f, first.rows.count);
    if (!HasExtra()) AscendC::Duplicate(slots_.extra, 0.0f, first.rows.count);
    if (counted > 0) MeasureChunks(band);
    if (counted > 0 && t_.with_entropy) AscendC::Add(probe_, probe_, slots_.extra, first.rows.count);
    if (counted < first.rows.count) FillUncounted(first);
    return slots_;
  }

  // A logit of -inf makes the entropy's sum NaN, and preventing that costs a tenth of the time. So this is
  // asked after the last band: if a sum was NaN, it turns the guard on, and all bands have to be measured
  // again.
  __aicore__ inline bool StartAgain() {
    if (!t_.with_entropy) return false;
    Synchronise<AscendC::HardEvent::V_S>();
    for (uint32_t i = 0; i < cut_.tile_rows; ++i) guarded_ = guarded_ || !(probe_.GetValue(i) <= 0);
    if (guarded_) AscendC::PipeBarrier<PIPE_ALL>();  // the results will be overwritten
    return guarded_;
  }

  // Free until the next band.
  __aicore__ inline const LocalTensor<float>& Spare() const { return work_; }

  __aicore__ inline void Write(const GlobalTensor<float>& to, const LocalTensor<float>& per_row,
                               const RowTile& tile) {
    queues_.WriteVector(to[tile.row], per_row, tile.rows.count);
  }

  __aicore__ inline void AtLabel(uint32_t row, uint32_t place) const {
    slots_.at_label.SetValue(row, z_.GetValue(place));
  }

 private:
  // As a peak, it gives a chunk that is all -inf a total of 0, not NaN.
  static constexpr float kLowest = -0x1.fffffep127f;

  __aicore__ inline bool HasExtra() const { return t_.smoothing > 0 || t_.with_entropy; }

  // Results must start on a block, so a chunk's slot is the first float of one. The others add nothing.
  __aicore__ inline void MeasureChunks(int64_t band) {
    if (cut_.chunks == 1) return MeasureTile(RowTile(cut_, band, 0), 0);
    uint32_t used = 0;
    ClearSlots();
    for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) {
      MeasureTile(RowTile(cut_, band, chunk), used);
      used += kBlockFloats;
      if (used < kSlotFloats && chunk + 1 < cut_.chunks) continue;
      Merge(used);
      used = kBlockFloats;
    }
  }

  __aicore__ inline void ClearSlots() {
    AscendC::Duplicate(slots_.peak, kLowest, kSlotFloats);
    AscendC::Duplicate(slots_.total, 0.0f, kSlotFloats);
    if (HasExtra()) AscendC::Duplicate(slots_.extra, 0.0f, kSlotFloats);
  }

  __aicore__ inline void MeasureTile(const RowTile& tile, uint32_t slot) {
    queues_.Read(z_, logits_, tile);
    if (t_.softcap > 0) SoftCap(z_, work_, tile.count, t_);
    if (t_.inverse_temperature != 1) AscendC::Muls(z_, z_, t_.inverse_temperature, tile.count);
    labels_.ForLabelsIn(tile, *this);
    if (t_.smoothing > 0) {
      AscendC::Muls(work_, z_, t_.inverse_vocabulary, tile.count);
      ReduceRows<Op::kAdd>(slots_.extra[slot], work_, tile.rows);
    }
    SubtractPeaks(tile, slot);
    AscendC::Exp(work_, z_, tile.count);
    if (t_.with_entropy) {
      if (guarded_) AscendC::Maxs(z_, z_, kLeastExponent, tile.count);
      AscendC::Mul(z_, z_, work_, tile.count);
      ReduceRows<Op::kAdd>(slots_.extra[slot], z_, tile.rows);
    }
    ReduceRows<Op::kAdd>(slots_.total[slot], work_, tile.rows);
  }

  __aicore__ inline void SubtractPeaks(const RowTile& tile, uint32_t slot) {
    Rows rows = tile.rows;
    if (rows.length == rows.ub_pitch) {  // without padding, the first step can leave z_ as it is
      AscendC::BlockReduceMax(work_, z_, tile.count / kRepeatFloats, kRepeatFloats, 1, 1, kBlockFloats);
      rows.ub_pitch = rows.length /= kBlockFloats;
    } else {
      Copy(work_, z_, tile.count);
    }
    const LocalTensor<float> peaks = slots_.peak[slot];
    ReduceRows<Op::kMax>(peaks, work_, rows);
    if (t_.with_entropy && cut_.chunks > 1) return SubtractAsScalar(peaks, tile.count);
    AscendC::Maxs(peaks, peaks, kLowest, rows.count);
    Combine<Op::kSub>(z_, z_, PerRow(blocks_, peaks, rows.count), tile.rows);
  }

  // A block that is broadcast shares its banks with every other repeat. This has no such conflict, but delays
  // the next chunk's copy, which only the entropy's longer arithmetic hides.
  __aicore__ inline void SubtractAsScalar(const LocalTensor<float>& peaks, uint32_t count) {
    Synchronise<AscendC::HardEvent::V_S>();
    const float peak = peaks.GetValue(0);
    Synchronise<AscendC::HardEvent::S_V>();
    AscendC::Adds(z_, z_, peak > kLowest ? -peak : -kLowest, count);
  }

  // Turns one row's slots into the first. The planes are free by now.
  __aicore__ inline void Merge(uint32_t used) {
    const Rows slots{1, used, used, AlignUp(used, kRepeatFloats)};
    Copy(work_, slots_.peak, used);
    ReduceRows<Op::kMax>(top_, work_, slots);
    Combine<Op::kSub>(work_, slots_.peak, PerRow(blocks_, top_, 1), slots);
    RaisePeak(slots_, work_, t_.with_entropy, used);
    Copy(work_, slots_.total, used);
    if (HasExtra()) Copy(z_, slots_.extra, used);

    ClearSlots();
    AscendC::Max(slots_.peak, slots_.peak, top_, 1);
    ReduceRows<Op::kAdd>(slots_.total, work_, slots);
    if (HasExtra()) ReduceRows<Op::kAdd>(slots_.extra, z_, slots);
  }

  __aicore__ inline void FillUncounted(const RowTile& tile) {
    Synchronise<AscendC::HardEvent::V_S>();
    for (uint32_t i = 0; i < tile.rows.count; ++i) {
      if (labels_.Counts(tile.row + i)) continue;
      slots_.peak.SetValue(i, 0.0f);
      slots_.total.SetValue(i, t_.start == 0 ? 1.0f : 0.0f);
      slots_.at_label.SetValue(i, labels_.Fill(tile.row + i));
      slots_.extra.SetValue(i, labels_.Fill(tile.row + i));
    }
    Synchronise<AscendC::HardEvent::S_V>();
  }

  const CrossEntropyTiling& t_;
  const RowTiling& cut_;
  GlobalTensor<T> logits_;
  TokenLabels labels_;
  LocalTensor<float> z_;
  LocalTensor<float> work_;
  RowQueues queues_;
  SoftmaxPart slots_;
  LocalTensor<float> blocks_;
  LocalTensor<float> probe_;  // adds up the entropy's sums, none of which is positive
  LocalTensor<float> top_;
  bool guarded_ = false;
};

}  // namespace mco
