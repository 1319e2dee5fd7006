// With s = 1 / sqrt(mean(x^2) + eps), d = s times dy turned back, and g = d (offset + weight):
//   dx = g - x s^2 mean(g x)      dweight = the sum of d x over the heads
// Scaling dy in place of x saves one pass over the tile. Turning dy before x is widened saves a plane, where
// the products fit in the buffer that x came in, and so tiles are taller.
//
// Each core sums dweight into its own row of the workspace, and the rows are added up after a barrier.
#pragma once

#include "core_sums.h"
#include "rms_norm_rope_heads.h"

namespace mco {

// Each for q and for k.
struct NormRopeGradients {
  GM_ADDR dy[2];
  GM_ADDR dx[2];
  GM_ADDR dweights[2];
};

template <class T, class Table>
class NormRopeGradKernel : NormRopeHeads<T, Table> {
  using Base = NormRopeHeads<T, Table>;
  using Base::core_;
  using Base::lanes_;
  using Base::read_once_;
  using Base::rotation_;
  using Base::scales_;
  using Base::t_;
  using Base::vectors_;
  using Base::x_;

 public:
  __aicore__ inline NormRopeGradKernel(AscendC::TPipe& pipe, const NormRopeAddresses& at,
                                       const NormRopeGradients& gradients, GM_ADDR workspace,
                                       const NormRopeTiling& tiling)
      : Base(pipe, at, gradients.dx[0], gradients.dx[1], tiling),
        borrows_buffer_(tiling.lends_buffer),
        sum_rows_(tiling.sum_rows[core_.tensor]),
        dy_(TensorAt<T>(gradients.dy[core_.tensor], t_.bypass_l2)),
        dweight_(gradients.dweights[core_.tensor]),
        all_sums_(TensorAt<float>(
            AscendC::GetUserWorkspace(workspace))[core_.tensor * tiling.cores[0] * t_.head_dim]),
        own_sums_(all_sums_[core_.index * t_.head_dim]),
        d_(x_[t_.plane]),
        work_(d_[borrows_buffer_ ? 0 : t_.plane]),
        recent_(ReserveFloats(pipe, kRepeatFloats + SumFloats())[kRepeatFloats]),
        total_(t_.chunks == 1 ? recent_[sum_rows_ * t_.tile_channels] : work_),
        mean_(scales_.saved()[2 * lanes_]),
        products_(pipe, lanes_) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    do {
      ClearSums();
      for (int64_t band = core_.first_band; band < core_.end_band; ++band) {
        if (!read_once_) MeasureInChunks(band);
        for (int64_t chunk = 0; chunk < t_.chunks; ++chunk) {
          const RopeTile tile = Base::TileOf(band, chunk);
          Differentiate(band, tile);
          SaveSums(band, tile);
        }
      }
    } while (scales_.StartAgain());
    AscendC::SyncAll();
    const CoreSums sums{all_sums_, core_.index, core_.count, t_.head_dim};
    if (Base::float_weights_) {
      AddUpCores(TensorAt<float>(dweight_), sums, kRepeatFloats, x_, vectors_);
    } else {
      AddUpCores(TensorAt<T>(dweight_), sums, kRepeatFloats, x_, vectors_);
    }
  }

 private:
  __aicore__ inline uint32_t SumFloats() const { return (sum_rows_ + (t_.chunks == 1)) * t_.tile_channels; }

  // Into d_, not yet scaled. Overwrites x_.
  __aicore__ inline void TurnBack(const RopeTile& tile) {
    rotation_.Select(tile, x_);
    LocalTensor<T> dy = Base::Fetch(dy_, tile);
    const bool all_turn = tile.rotates && !t_.whole_heads;
    if (all_turn && t_.interleaved) rotation_.SwapNeighbours(x_, dy, d_, tile.count);
    Widen(d_, dy, tile.count);
    Base::in_.FreeTensor(dy);
    if (all_turn) rotation_.Rotate(d_, x_, tile);
    if (t_.whole_heads) rotation_.Turn(d_, x_, tile);
    rotation_.SpoilBadTokens(d_, tile);
  }

  // Finds the scales, and leaves -s^2 mean(g x) in mean_.
  __aicore__ inline void MeasureInChunks(int64_t band) {
    products_.Clear();
    for (int64_t chunk = 0; chunk < t_.chunks; ++chunk) {
      const RopeTile tile = Base::TileOf(band, chunk);
      TurnBack(tile);
      Base::Weigh(d_, tile);
      Base::FetchX(tile);
      for (uint32_t i = 0; i < Base::Stretches(tile); ++i) {
        const uint32_t at = i * tile.part_pitch;
        scales_.Measure(x_[at], work_, Base::Stretch(tile, i), &products_);
        scales_.SumProducts(mean_, d_[at], x_[at], work_, Base::Stretch(tile, i));
        products_.Add(mean_, lanes_);
      }
    }
    scales_.Finish();
    AscendC::Mul(mean_, products_.Total(), scales_.scale(), lanes_);
    FinishMean();
  }

  // From the sum of g x.
  __aicore__ inline void FinishMean() {
    AscendC::Div(mean_, mean_, scales_.total(), lanes_);
    AscendC::Muls(mean_, mean_, -1.0f, lanes_);
  }

  __aicore__ inline void Differentiate(int64_t band, const RopeTile& tile) {
    const RowTile rows = Base::RowsOf(tile);
    TurnBack(tile);
    LocalTensor<T> buffer = Base::Fetch(Base::x_source_, tile);
    Widen(x_, buffer, tile.count);
    if (borrows_buffer_) {
      work_ = As<float>(buffer);
    } else {
      Base::in_.FreeTensor(buffer);
    }
    if (read_once_) {
      scales_.Measure(x_, work_, Base::Stretch(tile, 0));
      scales_.Finish();
    } else {
      scales_.Prescale(x_, rows);
    }
    scales_.Scale(d_, rows);
    AddProducts(recent_, sum_rows_, d_, x_, work_, rows.rows);

    Base::Weigh(d_, tile);
    if (read_once_) {
      scales_.SumProducts(mean_, d_, x_, work_, Base::Stretch(tile, 0));
      FinishMean();
    }
    if (borrows_buffer_) Base::in_.FreeTensor(buffer);
    scales_.MultiplyAndAdd(x_, mean_, d_, rows);
    scales_.Prescale(x_, rows);
    Base::RequestSecondBand(dy_, band);
    Base::Write(x_, tile);
  }

  __aicore__ inline void ClearSums() {
    AscendC::Duplicate(recent_, 0.0f, SumFloats());
    if (t_.chunks == 1 && core_.first_band < core_.end_band) return;  // SaveSums only writes its row
    for (int64_t at = 0; at < t_.head_dim; at += t_.tile_channels) {
      vectors_.WriteVector(own_sums_[at], recent_,
                           static_cast<uint32_t>(Lesser<int64_t>(t_.tile_channels, t_.head_dim - at)));
    }
  }

  // Sums are taken in runs, which round less than one long sum. Only one chunk's are in UB.
  __aicore__ inline void SaveSums(int64_t band, const RopeTile& tile) {
    const bool leaves_ub = t_.chunks > 1 || band + 1 == core_.end_band;
    if (!leaves_ub && (band + 1 - core_.first_band) % kRmsNormRun != 0) return;
    if (t_.chunks > 1) {
      Synchronise<AscendC::HardEvent::MTE3_MTE2>();
      Base::ReadChannels(total_, own_sums_, tile);
    }
    AddUpColumns(recent_, {sum_rows_, tile.pitch, tile.pitch, tile.pitch});
    AscendC::Add(total_, total_, recent_, tile.pitch);
    for (uint32_t i = 0; leaves_ub && i < tile.parts; ++i)
      vectors_.WriteVector(own_sums_[tile.channel + i * tile.part_distance], total_[i * tile.part_pitch],
                           tile.length);
    AscendC::Duplicate(recent_, 0.0f, sum_rows_ * t_.tile_channels);
  }

  const bool borrows_buffer_;
  const uint32_t sum_rows_;
  GlobalTensor<T> dy_;
  GM_ADDR dweight_;
  GlobalTensor<float> all_sums_;  // of this tensor's cores
  GlobalTensor<float> own_sums_;
  LocalTensor<float> d_;
  LocalTensor<float> work_;  // the third plane, or the borrowed buffer
  // The column sums of this run of bands, in sum_rows_ rows, and in other banks than a borrowed buffer.
  LocalTensor<float> recent_;
  LocalTensor<float> total_;  // of the earlier runs; for chunks, the workspace keeps it
  LocalTensor<float> mean_;
  RunningSum products_;
};

}  // namespace mco
