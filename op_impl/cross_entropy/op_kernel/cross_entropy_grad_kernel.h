// With s = z - peak and p = exp(s) / total, and times dz/dlogits:
//   of the loss alone:  dloss (p - smoothing / V - (1 - smoothing) at the label)
//   with the entropy:   dloss (p - 1 at the label) - dentropy p (s - log(total) + entropy)
#pragma once

#include "cross_entropy_tokens.h"
#include "softmax_part.h"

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
        slope_(t_.softcap > 0 || t_.with_entropy ? ReserveFloats(pipe, cut_.plane) : z_),
        queues_(pipe, cut_.buffers),
        values_(ReserveFloats(pipe, 4 * cut_.lanes)),
        blocks_(ReserveFloats(pipe, 3 * kBlockFloats * cut_.lanes)) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    for (int64_t band = AscendC::GetBlockIdx(); band < cut_.bands; band += AscendC::GetBlockNum()) {
      const RowTile first(cut_, band, 0);
      const Spread peak = SpreadOut(0, Read(0, peak_, first), first);
      const Spread total = SpreadOut(1, Read(0, total_, first), first);
      WriteBand(band, peak, total, SpreadOut(2, Read(0, dloss_, first), first));
    }
  }

  // Away from the label, the gradient is  exp(s) (base + rate s),  with a base and a rate for each row.
  __aicore__ inline void ProcessWithEntropy(GM_ADDR dentropy, GM_ADDR entropy) {
    KeepInfAndNan();
    const GlobalTensor<float> dentropies = TensorAt<float>(dentropy), entropies = TensorAt<float>(entropy);
    for (int64_t band = AscendC::GetBlockIdx(); band < cut_.bands; band += AscendC::GetBlockNum()) {
      const RowTile first(cut_, band, 0);
      const uint32_t n = first.rows.count;
      const Spread peak = SpreadOut(0, Read(0, peak_, first), first);
      const LocalTensor<float> dloss = Read(0, dloss_, first), total = Read(1, total_, first);
      const LocalTensor<float> base = Read(2, entropies, first), rate = Read(3, dentropies, first);
      AscendC::Muls(dloss, dloss, t_.inverse_temperature, n);
      AscendC::Muls(rate, rate, -t_.inverse_temperature, n);
      AscendC::Ln(z_, total, n);
      AscendC::Sub(base, base, z_, n);
      AscendC::FusedMulAdd(base, rate, dloss, n);
      AscendC::Div(base, base, total, n);
      AscendC::Div(rate, rate, total, n);
      WriteBand(band, peak, SpreadOut(1, base, first), SpreadOut(2, rate, first));
    }
  }

  // With the entropy, the first of values_ is each row's dloss.
  __aicore__ inline void AtLabel(uint32_t row, uint32_t place) const {
    z_.SetValue(place, z_.GetValue(place) - (t_.with_entropy ? values_.GetValue(row) : 1 - t_.smoothing));
  }

 private:
  __aicore__ inline LocalTensor<float> Read(uint32_t index, const GlobalTensor<float>& from,
                                            const RowTile& tile) {
    const LocalTensor<float> values = values_[index * cut_.lanes];
    queues_.ReadVector(values, from[tile.row], tile.rows.count);
    return values;
  }

  __aicore__ inline Spread SpreadOut(uint32_t index, const LocalTensor<float>& values, const RowTile& tile) {
    return PerRow(blocks_[index * kBlockFloats * cut_.lanes], values, tile.rows.count);
  }

  // `a` and `b` are the last arguments of OfLoss or of WithEntropy.
  __aicore__ inline void WriteBand(int64_t band, const Spread& peak, const Spread& a, const Spread& b) {
    const uint32_t counted = labels_.Counted(RowTile(cut_, band, 0));
    for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) {
      const RowTile tile(cut_, band, chunk);
      if (counted > 0) {
        queues_.Read(z_, logits_, tile);
        t_.with_entropy ? WithEntropy(tile, peak, a, b) : OfLoss(tile, peak, a, b);
      }
      if (counted < tile.rows.count) FillUncounted(tile);
      queues_.Write(dlogits_, z_, tile);
    }
  }

  __aicore__ inline void OfLoss(const RowTile& tile, const Spread& peak, const Spread& total,
                                const Spread& dloss) {
    if (t_.softcap > 0) CapWithSlope(tile.count);
    Combine<Op::kSub>(z_, z_, peak, tile.rows);
    AscendC::Exp(z_, z_, tile.count);
    Combine<Op::kDiv>(z_, z_, total, tile.rows);
    labels_.ForLabelsIn(tile, *this);
    if (t_.smoothing > 0) AscendC::Adds(z_, z_, -t_.smoothing * t_.inverse_vocabulary, tile.count);
    Combine<Op::kMul>(z_, z_, dloss, tile.rows);
    if (t_.softcap > 0) AscendC::Mul(z_, z_, slope_, tile.count);
  }

  __aicore__ inline void WithEntropy(const RowTile& tile, const Spread& peak, const Spread& base,
                                     const Spread& rate) {
    if (t_.inverse_temperature != 1) AscendC::Muls(z_, z_, t_.inverse_temperature, tile.count);
    Combine<Op::kSub>(z_, z_, peak, tile.rows);
    AscendC::Maxs(slope_, z_, kLeastExponent, tile.count);
    Combine<Op::kMul>(slope_, slope_, rate, tile.rows);
    Combine<Op::kAdd>(slope_, slope_, base, tile.rows);
    AscendC::Exp(z_, z_, tile.count);
    AscendC::Mul(z_, z_, slope_, tile.count);
    labels_.ForLabelsIn(tile, *this);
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
  LocalTensor<float> slope_;  // only with a cap or the entropy
  RowQueues queues_;
  LocalTensor<float> values_;  // four vectors, with a float for each row of the tile
  LocalTensor<float> blocks_;
};

}  // namespace mco
