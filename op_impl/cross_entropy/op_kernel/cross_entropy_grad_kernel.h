// dlogits = dloss (exp(z - peak) / total - smoothing / V - (1 - smoothing) at the label) dz/dlogits
#pragma once

#include "cross_entropy_tokens.h"

namespace mco {

template <class T>
class CrossEntropyGradKernel {
 public:
  __aicore__ inline CrossEntropyGradKernel(AscendC::TPipe& pipe, GM_ADDR dloss, GM_ADDR logits,
                                           GM_ADDR labels, GM_ADDR peak, GM_ADDR total, GM_ADDR dlogits,
                                           const CrossEntropyTiling& tiling)
      : t_(tiling),
        cut_(tiling.cut),
        dloss_(TensorAt<float>(dloss)),
        logits_(TensorAt<T>(logits, cut_.bypass_l2)),
        peak_(TensorAt<float>(peak)),
        total_(TensorAt<float>(total)),
        dlogits_(TensorAt<T>(dlogits)),
        labels_(labels, tiling),
        z_(ReserveFloats(pipe, cut_.plane)),
        slope_(t_.softcap > 0 ? ReserveFloats(pipe, cut_.plane) : z_),
        queues_(pipe, cut_.buffers),
        values_(ReserveFloats(pipe, cut_.lanes)),
        blocks_(ReserveFloats(pipe, 3 * kBlockFloats * cut_.lanes)) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    for (int64_t band = AscendC::GetBlockIdx(); band < cut_.bands; band += AscendC::GetBlockNum()) {
      const RowTile first(cut_, band, 0);
      const uint32_t counted = labels_.Counted(first);
      const Spread peak = ReadPerRow(0, peak_, first), total = ReadPerRow(1, total_, first);
      const Spread dloss = ReadPerRow(2, dloss_, first);
      for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) {
        const RowTile tile(cut_, band, chunk);
        if (counted > 0) Compute(tile, peak, total, dloss);
        if (counted < tile.rows.count) FillUncounted(tile);
        queues_.Write(dlogits_, z_, tile);
      }
    }
  }

  __aicore__ inline void AtLabel(uint32_t, uint32_t place) const {
    z_.SetValue(place, z_.GetValue(place) - (1 - t_.smoothing));
  }

 private:
  __aicore__ inline Spread ReadPerRow(uint32_t index, const GlobalTensor<float>& from, const RowTile& tile) {
    queues_.ReadVector(values_, from[tile.row], tile.rows.count);
    return PerRow(blocks_[index * kBlockFloats * cut_.lanes], values_, tile.rows.count);
  }

  __aicore__ inline void Compute(const RowTile& tile, const Spread& peak, const Spread& total,
                                 const Spread& dloss) {
    queues_.Read(z_, logits_, tile);
    if (t_.softcap > 0) CapWithSlope(tile.count);
    Combine<Op::kSub>(z_, z_, peak, tile.rows);
    AscendC::Exp(z_, z_, tile.count);
    Combine<Op::kDiv>(z_, z_, total, tile.rows);
    labels_.ForLabelsIn(tile, *this);
    if (t_.smoothing > 0) AscendC::Adds(z_, z_, -t_.smoothing * t_.inverse_width, tile.count);
    Combine<Op::kMul>(z_, z_, dloss, tile.rows);
    if (t_.softcap > 0) AscendC::Mul(z_, z_, slope_, tile.count);
  }

  // slope = 1 - (z / c)^2
  __aicore__ inline void CapWithSlope(uint32_t count) {
    SoftCap(z_, slope_, count, t_);
    AscendC::Muls(slope_, z_, t_.inverse_softcap, count);
    AscendC::Mul(slope_, slope_, slope_, count);
    AscendC::Muls(slope_, slope_, -1.0f, count);
    AscendC::Adds(slope_, slope_, 1.0f, count);
  }

  __aicore__ inline void FillUncounted(const RowTile& tile) {
    for (uint32_t i = 0; i < tile.rows.count; ++i) {
      if (labels_.Counts(tile.row + i)) continue;
      AscendC::Duplicate(z_[i * tile.rows.ub_pitch], labels_.Fill(tile.row + i), tile.rows.length);
    }
  }

  const CrossEntropyTiling& t_;
  const RowTiling& cut_;
  GlobalTensor<float> dloss_;
  GlobalTensor<T> logits_;
  GlobalTensor<float> peak_;
  GlobalTensor<float> total_;
  GlobalTensor<T> dlogits_;
  TokenLabels labels_;
  LocalTensor<float> z_;
  LocalTensor<float> slope_;  // only with a cap
  RowQueues queues_;
  LocalTensor<float> values_;  // one for each row of the tile
  LocalTensor<float> blocks_;
};

}  // namespace mco
