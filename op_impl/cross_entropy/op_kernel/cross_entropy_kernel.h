// For each row:  peak = max z,  total = sum exp(z - peak),
//                loss = log(total) + (1 - smoothing) (peak - z[label]) + smoothing (peak - mean z).
// Each row of a tile, or each chunk of a wide row, puts its own peak, total and share of the mean in a slot.
// A wide row's slots are merged at its end, so it is read once, and its sums are pairwise.
#pragma once

#include "cross_entropy_tokens.h"

namespace mco {

template <class T>
class CrossEntropyKernel {
 public:
  __aicore__ inline CrossEntropyKernel(AscendC::TPipe& pipe, GM_ADDR logits, GM_ADDR labels, GM_ADDR loss,
                                       GM_ADDR peak, GM_ADDR total, const CrossEntropyTiling& tiling)
      : t_(tiling),
        cut_(tiling.cut),
        logits_(TensorAt<T>(logits, cut_.bypass_l2)),
        loss_(TensorAt<float>(loss)),
        peak_(TensorAt<float>(peak)),
        total_(TensorAt<float>(total)),
        labels_(labels, tiling),
        z_(ReserveFloats(pipe, cut_.plane)),
        work_(ReserveFloats(pipe, cut_.plane)),
        queues_(pipe, cut_.buffers),
        peaks_(ReserveFloats(pipe, kSlotFloats)),
        totals_(ReserveFloats(pipe, kSlotFloats)),
        means_(ReserveFloats(pipe, kSlotFloats)),
        losses_(ReserveFloats(pipe, kMostTileRows)),
        blocks_(ReserveFloats(pipe, kBlockFloats * kMostTileRows)),
        top_(ReserveFloats(pipe, kBlockFloats)) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    for (int64_t band = AscendC::GetBlockIdx(); band < cut_.bands; band += AscendC::GetBlockNum()) {
      const RowTile first(cut_, band, 0);
      const uint32_t n = first.rows.count, counted = labels_.Counted(first);
      if (counted > 0) {
        MeasureBand(band);
        FindLosses(n);
      }
      if (counted < n) FillUncounted(first);
      queues_.WriteVector(loss_[first.row], losses_, n);
      queues_.WriteVector(peak_[first.row], peaks_, n);
      queues_.WriteVector(total_[first.row], totals_, n);
    }
  }

  // losses_ holds the labels' logits until FindLosses.
  __aicore__ inline void AtLabel(uint32_t row, uint32_t place) const {
    losses_.SetValue(row, z_.GetValue(place));
  }

 private:
  // As a peak, it gives a chunk that is all -inf a total of 0, not NaN.
  static constexpr float kLowest = -0x1.fffffep127f;

  // Results must start on a block, so a chunk's slot is the first float of one. The others add nothing.
  __aicore__ inline void MeasureBand(int64_t band) {
    if (cut_.chunks == 1) return Measure(RowTile(cut_, band, 0), 0);
    uint32_t used = 0;
    ClearSlots();
    for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) {
      Measure(RowTile(cut_, band, chunk), used);
      used += kBlockFloats;
      if (used < kSlotFloats && chunk + 1 < cut_.chunks) continue;
      Merge(used);
      used = kBlockFloats;
    }
  }

  __aicore__ inline void ClearSlots() {
    AscendC::Duplicate(peaks_, kLowest, kSlotFloats);
    AscendC::Duplicate(totals_, 0.0f, kSlotFloats);
    if (t_.smoothing > 0) AscendC::Duplicate(means_, 0.0f, kSlotFloats);
  }

  __aicore__ inline void Measure(const RowTile& tile, uint32_t slot) {
    queues_.Read(z_, logits_, tile);
    if (t_.softcap > 0) SoftCap(z_, work_, tile.count, t_);
    labels_.ForLabelsIn(tile, *this);
    if (t_.smoothing > 0) {
      AscendC::Muls(work_, z_, t_.inverse_width, tile.count);
      ReduceRows<Op::kAdd>(means_[slot], work_, tile.rows);
    }
    Combine<Op::kSub>(z_, z_, FindPeaks(tile, slot), tile.rows);
    AscendC::Exp(z_, z_, tile.count);
    ReduceRows<Op::kAdd>(totals_[slot], z_, tile.rows);
  }

  __aicore__ inline Spread FindPeaks(const RowTile& tile, uint32_t slot) {
    Rows rows = tile.rows;
    if (rows.length == rows.ub_pitch) {  // without padding, the first step can leave z_ as it is
      AscendC::BlockReduceMax(work_, z_, tile.count / kRepeatFloats, kRepeatFloats, 1, 1, kBlockFloats);
      rows.ub_pitch = rows.length /= kBlockFloats;
    } else {
      Copy(work_, z_, tile.count);
    }
    ReduceRows<Op::kMax>(peaks_[slot], work_, rows);
    AscendC::Maxs(peaks_[slot], peaks_[slot], kLowest, rows.count);
    return PerRow(blocks_, peaks_[slot], rows.count);
  }

  // Turns one row's slots into the first. The planes are free by now.
  __aicore__ inline void Merge(uint32_t used) {
    const Rows slots{1, used, used, AlignUp(used, kRepeatFloats)};
    Copy(work_, peaks_, used);
    ReduceRows<Op::kMax>(top_, work_, slots);
    Combine<Op::kSub>(work_, peaks_, PerRow(blocks_, top_, 1), slots);
    AscendC::Exp(work_, work_, used);
    AscendC::Mul(work_, work_, totals_, used);
    if (t_.smoothing > 0) Copy(z_, means_, used);

    ClearSlots();
    AscendC::Max(peaks_, peaks_, top_, 1);
    ReduceRows<Op::kAdd>(totals_, work_, slots);
    if (t_.smoothing > 0) ReduceRows<Op::kAdd>(means_, z_, slots);
  }

  // A term whose weight is 0 is left out, as it may be infinite.
  __aicore__ inline void FindLosses(uint32_t n) {
    AscendC::Sub(work_, peaks_, losses_, n);
    AscendC::Ln(losses_, totals_, n);
    if (t_.smoothing < 1) AscendC::Axpy(losses_, work_, 1 - t_.smoothing, n);
    if (t_.smoothing > 0) {
      AscendC::Sub(work_, peaks_, means_, n);
      AscendC::Axpy(losses_, work_, t_.smoothing, n);
    }
  }

  __aicore__ inline void FillUncounted(const RowTile& tile) {
    Synchronise<AscendC::HardEvent::V_S>();
    for (uint32_t i = 0; i < tile.rows.count; ++i) {
      if (labels_.Counts(tile.row + i)) continue;
      losses_.SetValue(i, labels_.Fill(tile.row + i));
      peaks_.SetValue(i, 0.0f);
      totals_.SetValue(i, 1.0f);
    }
    Synchronise<AscendC::HardEvent::S_V>();
  }

  const CrossEntropyTiling& t_;
  const RowTiling& cut_;
  GlobalTensor<T> logits_;
  GlobalTensor<float> loss_;
  GlobalTensor<float> peak_;
  GlobalTensor<float> total_;
  TokenLabels labels_;
  LocalTensor<float> z_;
  LocalTensor<float> work_;
  RowQueues queues_;
  LocalTensor<float> peaks_;
  LocalTensor<float> totals_;
  LocalTensor<float> means_;
  LocalTensor<float> losses_;
  LocalTensor<float> blocks_;
  LocalTensor<float> top_;
};

}  // namespace mco
