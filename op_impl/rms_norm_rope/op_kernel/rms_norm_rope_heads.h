// What RoPE with its norms and its gradient share: a core's bands of q or of k, their scales, and the weight.
//
// A head that is one unbroken chunk in UB is read once. Any other is read twice, first to be measured.
#pragma once

#include "rms_norm_rope_core.h"
#include "rms_norm_scales.h"
#include "rope_rotation.h"

namespace mco {

// The forward inputs.
struct NormRopeAddresses {
  GM_ADDR x[2];
  GM_ADDR weights[2];
  GM_ADDR cos;
  GM_ADDR sin;
  GM_ADDR positions;
};

template <class T, class Table>
class NormRopeHeads {
 protected:
  // The planes lie end to end. The second is weighed and turned, so it starts in one half of the banks,
  // and the weight and cos in the other.
  __aicore__ inline NormRopeHeads(AscendC::TPipe& pipe, const NormRopeAddresses& at, GM_ADDR q_result,
                                  GM_ADDR k_result, const NormRopeTiling& tiling)
      : core_(tiling),
        t_(core_.rope),
        norm_(tiling.norm),
        float_weights_(tiling.float_weights),
        read_once_(!norm_.chunked),
        lanes_(t_.tokens == 0 ? kBlockFloats : AlignUp(t_.tile_tokens * t_.tile_heads, kBlockFloats)),
        work_rows_(tiling.lends_buffer ? AlignUp(lanes_ / 2, kBlockFloats) : lanes_),
        weight_(ReserveFloats(pipe, AlignUp(t_.tile_channels, kBankFloats))),
        planes_(ReserveFloats(pipe, PlaneFloats(tiling))),
        x_(planes_[t_.backward ? 0 : t_.plane]),
        rotation_(pipe, at.cos, at.sin, at.positions, t_),
        vectors_(pipe, tiling.vectors),
        scales_(pipe, norm_, lanes_, work_rows_, !AscendC::IsSameType<T, half>::value),
        x_source_(TensorAt<T>(at.x[core_.tensor], t_.bypass_l2)),
        results_(TensorAt<T>(core_.tensor == 0 ? q_result : k_result)),
        weight_source_(at.weights[core_.tensor]) {
    const uint32_t bytes = t_.plane * sizeof(T), lent = work_rows_ * t_.tile_channels * sizeof(float);
    pipe.InitBuffer(out_, t_.buffers, bytes);
    pipe.InitBuffer(in_, t_.buffers + t_.backward, tiling.lends_buffer ? lent : bytes);
  }

  // An odd number of repeats. Forward, the spread weight comes last.
  __aicore__ inline uint32_t PlaneFloats(const NormRopeTiling& tiling) const {
    const uint32_t planes = t_.backward && !tiling.lends_buffer ? kRmsNormGradPlanes : kRmsNormPlanes;
    return (planes * t_.plane + (tiling.spreads_weight[core_.tensor] ? 2 * t_.table_plane : 0)) |
           kRepeatFloats;
  }

  __aicore__ inline RopeTile TileOf(int64_t band, int64_t chunk) const {
    return RopeTile(t_, (band / t_.head_blocks * t_.chunks + chunk) * t_.head_blocks + band % t_.head_blocks);
  }

  // The tile's rows, padding included.
  __aicore__ inline static RowTile RowsOf(const RopeTile& tile) {
    RowTile rows(0, tile.column, tile.tokens * tile.heads, tile.pitch, tile.pitch);
    rows.rows.ub_pitch = tile.pitch;
    rows.count = tile.count;
    return rows;
  }

  // Sums along a row leave out its padding. So they take it in one stretch, or in one for each half.
  __aicore__ inline static uint32_t Stretches(const RopeTile& tile) {
    return tile.length == tile.part_pitch ? 1 : tile.parts;
  }

  // Of the plane from i * tile.part_pitch on.
  __aicore__ inline static RowTile Stretch(const RopeTile& tile, uint32_t i) {
    RowTile rows = RowsOf(tile);
    rows.rows.length = tile.length * tile.parts / Stretches(tile);
    rows.column += i * tile.part_distance;
    rows.count -= i * tile.part_pitch;
    return rows;
  }

  __aicore__ inline void Request(const GlobalTensor<T>& from, const RopeTile& tile) {
    const LocalTensor<T> buffer = in_.AllocTensor<T>();
    MoveTile<Direction::kIn>(buffer, {from, from}, tile, t_);
    in_.EnQue(buffer);
  }

  // A core is slow to get through its first band, whose code it has to fetch. The next one loads meanwhile.
  __aicore__ inline void RequestSecondBand(const GlobalTensor<T>& first_fetched, int64_t band) {
    requested_ = read_once_ && band == core_.first_band && band + 1 < core_.end_band;
    if (requested_) Request(first_fetched, TileOf(band + 1, 0));
  }

  // The caller frees the buffer.
  __aicore__ inline LocalTensor<T> Fetch(const GlobalTensor<T>& from, const RopeTile& tile) {
    if (!requested_) Request(from, tile);
    requested_ = false;
    return in_.DeQue<T>();
  }

  __aicore__ inline void FetchX(const RopeTile& tile) {
    LocalTensor<T> buffer = Fetch(x_source_, tile);
    Widen(x_, buffer, tile.count);
    in_.FreeTensor(buffer);
  }

  __aicore__ inline void Write(const LocalTensor<float>& plane, const RopeTile& tile) {
    LocalTensor<T> buffer = out_.AllocTensor<T>();
    Narrow(buffer, plane, tile.count);
    out_.EnQue(buffer);
    buffer = out_.DeQue<T>();
    MoveTile<Direction::kOut>(buffer, {results_, results_}, tile, t_);
    out_.FreeTensor(buffer);
  }

  // One value for each of the tile's channels, laid out as its rows are.
  template <class V>
  __aicore__ inline void ReadChannels(const LocalTensor<float>& to, const GlobalTensor<V>& from,
                                      const RopeTile& tile) {
    for (uint32_t i = 0; i < tile.parts; ++i)
      vectors_.ReadVector(to[i * tile.part_pitch], from[tile.channel + i * tile.part_distance], tile.length);
  }

  // The weight is read again only when a tile has other channels.
  __aicore__ inline const LocalTensor<float>& WeightOf(const RopeTile& tile) {
    if (weight_channel_ != tile.channel) {
      if (float_weights_) {
        ReadChannels(weight_, TensorAt<float>(weight_source_), tile);
      } else {
        ReadChannels(weight_, TensorAt<T>(weight_source_), tile);
      }
      if (norm_.offset != 0) AscendC::Adds(weight_, weight_, norm_.offset, tile.pitch);
      weight_channel_ = tile.channel;
    }
    return weight_;
  }

  __aicore__ inline void Weigh(const LocalTensor<float>& plane, const RopeTile& tile) {
    Combine<Op::kMul>(plane, plane, PerColumn(WeightOf(tile)), RowsOf(tile).rows);
  }

  const NormRopeCore core_;
  const RopeTiling& t_;
  const NormConstants& norm_;
  const bool float_weights_;
  const bool read_once_;
  const uint32_t lanes_;
  const uint32_t work_rows_;  // that the scratch for products holds
  LocalTensor<float> weight_;
  LocalTensor<float> planes_;
  LocalTensor<float> x_;
  RopeRotation<Table> rotation_;
  RowQueues vectors_;
  RowScales scales_;
  InQueue in_;
  GlobalTensor<T> x_source_;

 private:
  OutQueue out_;
  GlobalTensor<T> results_;
  GM_ADDR weight_source_;
  int64_t weight_channel_ = -1;
  bool requested_ = false;
};

}  // namespace mco
