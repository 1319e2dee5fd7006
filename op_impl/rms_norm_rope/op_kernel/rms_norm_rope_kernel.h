// y = x / sqrt(mean(x^2) + eps) * (offset + weight), turned. Nothing is rounded or stored in between.
#pragma once

#include "rms_norm_rope_heads.h"

namespace mco {

template <class T, class Table>
class NormRopeKernel : NormRopeHeads<T, Table> {
  using Base = NormRopeHeads<T, Table>;
  using Base::core_;
  using Base::rotation_;
  using Base::scales_;
  using Base::t_;
  using Base::x_;

 public:
  __aicore__ inline NormRopeKernel(AscendC::TPipe& pipe, const NormRopeAddresses& at, GM_ADDR q_out,
                                   GM_ADDR k_out, const NormRopeTiling& tiling)
      : Base(pipe, at, q_out, k_out, tiling),
        work_(Base::planes_),
        spreads_weight_(tiling.spreads_weight[core_.tensor]) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    do {
      for (int64_t band = core_.first_band; band < core_.end_band; ++band) {
        for (int64_t chunk = 0; chunk < t_.chunks; ++chunk) Measure(Base::TileOf(band, chunk));
        scales_.Finish();
        for (int64_t chunk = 0; chunk < t_.chunks; ++chunk) Transform(band, Base::TileOf(band, chunk));
      }
    } while (scales_.StartAgain());
  }

 private:
  __aicore__ inline void Measure(const RopeTile& tile) {
    Base::FetchX(tile);
    for (uint32_t i = 0; i < Base::Stretches(tile); ++i)
      scales_.Measure(x_[i * tile.part_pitch], work_, Base::Stretch(tile, i));
  }

  __aicore__ inline void Transform(int64_t band, const RopeTile& tile) {
    const RowTile rows = Base::RowsOf(tile);
    if (!Base::read_once_) {
      Base::FetchX(tile);
      scales_.Prescale(x_, rows);
    }
    scales_.Scale(x_, rows);
    if (!Base::read_once_ || t_.interleaved || t_.whole_heads) {
      Base::Weigh(x_, tile);
    } else if (rotation_.Select(tile, work_)) {
      WeighTables(band, tile);
    }
    rotation_.Turn(x_, work_, tile);
    rotation_.SpoilBadTokens(x_, tile);
    Base::RequestSecondBand(Base::x_source_, band);
    Base::Write(x_, tile);
  }

  // All heads share the tables, so weighing those saves a pass over the tile. If each tile has tables of its
  // own, the weight is laid out as they are, and one instruction then does it.
  __aicore__ inline void WeighTables(int64_t band, const RopeTile& tile) {
    const LocalTensor<float> tables = rotation_.tables().Cos(), spread = x_[t_.plane + kRepeatFloats];
    if (!spreads_weight_) return WeighPair(tables, tile.tokens, tile);
    if (band == core_.first_band) {
      AscendC::Duplicate(spread, 1.0f, 2 * t_.table_plane);
      WeighPair(spread, t_.tile_tokens, tile);
    }
    AscendC::Mul(tables, tables, spread, t_.table_plane + tile.tokens * tile.pitch);
  }

  // Cosines, and a table_plane later their sines. A sine meets the other half.
  __aicore__ inline void WeighPair(const LocalTensor<float>& cos, uint32_t tokens, const RopeTile& tile) {
    const LocalTensor<float> weight = Base::WeightOf(tile), sin = cos[t_.table_plane];
    const uint32_t b = tile.part_pitch;
    const Rows whole{tokens, tile.pitch, tile.pitch, tile.pitch}, halves{tokens, b, b, tile.pitch};
    Combine<Op::kMul>(cos, cos, PerColumn(weight), whole);
    Combine<Op::kMul>(sin, sin, PerColumn(weight[b]), halves);
    Combine<Op::kMul>(sin[b], sin[b], PerColumn(weight), halves);
  }

  LocalTensor<float> work_;
  const bool spreads_weight_;
};

}  // namespace mco
