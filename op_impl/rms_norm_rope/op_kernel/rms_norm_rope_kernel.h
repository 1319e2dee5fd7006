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
  using Base::work_;
  using Base::x_;

 public:
  __aicore__ inline NormRopeKernel(AscendC::TPipe& pipe, const NormRopeAddresses& at, GM_ADDR q_out,
                                   GM_ADDR k_out, const NormRopeTiling& tiling)
      : Base(pipe, at, q_out, k_out, tiling, kRmsNormPlanes) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    do {
      for (int64_t band = Base::FirstBand(core_), end = Base::FirstBand(core_ + 1); band < end; ++band) {
        for (int64_t chunk = 0; chunk < t_.chunks; ++chunk) Measure(Base::TileOf(band, chunk));
        scales_.Finish();
        for (int64_t chunk = 0; chunk < t_.chunks; ++chunk) Transform(Base::TileOf(band, chunk));
      }
    } while (scales_.StartAgain());
  }

 private:
  __aicore__ inline void Measure(const RopeTile& tile) {
    Base::FetchX(tile);
    for (uint32_t i = 0; i < Base::Stretches(tile); ++i)
      scales_.Measure(x_[i * tile.part_pitch], Base::Stretch(tile, i));
  }

  __aicore__ inline void Transform(const RopeTile& tile) {
    const RowTile rows = Base::RowsOf(tile);
    if (!Base::read_once_) {
      Base::FetchX(tile);
      scales_.Prescale(x_, rows);
    }
    scales_.Scale(x_, rows);
    if (!Base::read_once_ || t_.interleaved || t_.whole_heads) {
      Base::Weigh(x_, tile);
    } else if (rotation_.Select(tile, work_)) {
      WeighTables(tile);
    }
    rotation_.Turn(x_, work_, tile);
    rotation_.SpoilBadTokens(x_, tile);
    Base::Write(x_, tile);
  }

  // All heads share the tables, so weighing those saves a pass over the tile. A sine meets the other half.
  __aicore__ inline void WeighTables(const RopeTile& tile) {
    const LocalTensor<float> weight = Base::WeightOf(tile), cos = rotation_.tables().Cos(),
                             sin = rotation_.tables().Sin();
    const uint32_t b = tile.part_pitch;
    const Rows whole{tile.tokens, tile.pitch, tile.pitch, tile.pitch}, halves{tile.tokens, b, b, tile.pitch};
    Combine<Op::kMul>(cos, cos, PerColumn(weight), whole);
    Combine<Op::kMul>(sin, sin, PerColumn(weight[b]), halves);
    Combine<Op::kMul>(sin[b], sin[b], PerColumn(weight), halves);
  }
};

}  // namespace mco
