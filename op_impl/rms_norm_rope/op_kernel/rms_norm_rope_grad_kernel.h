// With s = 1 / sqrt(mean(x^2) + eps), d = s times dy turned back, and g = d (offset + weight):
//   dx = g - x s^2 mean(g x)      dweight = the sum of d x over the heads
// Scaling dy in place of x saves one pass over the tile.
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
  using Base::part_;
  using Base::read_once_;
  using Base::rotation_;
  using Base::scales_;
  using Base::t_;
  using Base::vectors_;
  using Base::work_;
  using Base::x_;

 public:
  __aicore__ inline NormRopeGradKernel(AscendC::TPipe& pipe, const NormRopeAddresses& at,
                                       const NormRopeGradients& gradients, GM_ADDR workspace,
                                       const NormRopeTiling& tiling)
      : Base(pipe, at, gradients.dx[0], gradients.dx[1], tiling, kRmsNormGradPlanes),
        lanes_(part_.norm.cut.lanes),
        dy_(TensorAt<T>(gradients.dy[Base::tensor_], t_.bypass_l2)),
        dweight_(gradients.dweights[Base::tensor_]),
        own_sums_(
            TensorAt<float>(AscendC::GetUserWorkspace(workspace))[AscendC::GetBlockIdx() * t_.head_dim]),
        all_sums_(TensorAt<float>(
            AscendC::GetUserWorkspace(workspace))[(AscendC::GetBlockIdx() - core_) * t_.head_dim]),
        d_(work_[t_.plane]),
        column_sums_(Base::ReserveVector(pipe)),
        mean_(scales_.saved()[2 * lanes_]),
        products_(pipe, lanes_) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    do {
      ClearSums();
      const int64_t first = Base::FirstBand(core_), end = Base::FirstBand(core_ + 1);
      for (int64_t band = first; band < end; ++band) {
        if (!read_once_) MeasureInChunks(band);
        // Only one chunk's column sums are in UB. They are taken in runs, which round less than one long sum.
        const bool saves = t_.chunks > 1 || band + 1 == end || (band + 1 - first) % kRmsNormRun == 0;
        for (int64_t chunk = 0; chunk < t_.chunks; ++chunk) {
          const RopeTile tile = Base::TileOf(band, chunk);
          Differentiate(tile);
          if (saves) SaveSums(tile);
        }
      }
    } while (scales_.StartAgain());
    AscendC::SyncAll();
    const CoreSums sums{all_sums_, core_, part_.cores, t_.head_dim};
    if (Base::float_weights_) {
      AddUpCores(TensorAt<float>(dweight_), sums, part_.norm.strip, x_, vectors_);
    } else {
      AddUpCores(TensorAt<T>(dweight_), sums, part_.norm.strip, x_, vectors_);
    }
  }

 private:
  // Into d_, not yet scaled.
  __aicore__ inline void TurnBack(const RopeTile& tile) {
    rotation_.Select(tile, work_);
    LocalTensor<T> dy = Base::Fetch(dy_, tile);
    const bool all_turn = tile.rotates && !t_.whole_heads;
    if (all_turn && t_.interleaved) rotation_.SwapNeighbours(work_, dy, d_, tile.count);
    Widen(d_, dy, tile.count);
    Base::in_.FreeTensor(dy);
    if (all_turn) rotation_.Rotate(d_, work_, tile);
    if (t_.whole_heads) rotation_.Turn(d_, work_, tile);
    rotation_.SpoilBadTokens(d_, tile);
  }

  // Finds the scales, and leaves s^2 mean(g x) in mean_.
  __aicore__ inline void MeasureInChunks(int64_t band) {
    products_.Clear();
    for (int64_t chunk = 0; chunk < t_.chunks; ++chunk) {
      const RopeTile tile = Base::TileOf(band, chunk);
      Base::FetchX(tile);
      TurnBack(tile);
      Base::Weigh(d_, tile);
      for (uint32_t i = 0; i < Base::Stretches(tile); ++i) {
        scales_.Measure(x_[i * tile.part_pitch], Base::Stretch(tile, i), &products_);
        SumProducts(tile, i);
        products_.Add(mean_, lanes_);
      }
    }
    scales_.Finish();
    AscendC::Mul(mean_, products_.Total(), scales_.scale(), lanes_);
    FinishMean();
  }

  // From the sum of g x.
  __aicore__ inline void FinishMean() {
    AscendC::Muls(mean_, mean_, part_.norm.inverse_width, lanes_);
    AscendC::Mul(mean_, mean_, scales_.scale(), lanes_);
    AscendC::Mul(mean_, mean_, scales_.scale(), lanes_);
  }

  __aicore__ inline void Differentiate(const RopeTile& tile) {
    const RowTile rows = Base::RowsOf(tile);
    Base::FetchX(tile);
    if (read_once_) {
      scales_.Measure(x_, Base::Stretch(tile, 0));
      scales_.Finish();
    } else {
      scales_.Prescale(x_, rows);
    }

    TurnBack(tile);
    scales_.Scale(d_, rows);
    AscendC::Mul(work_, d_, x_, tile.count);
    AddUpColumns(work_, rows.rows);
    AscendC::Add(column_sums_, column_sums_, work_, tile.pitch);

    Base::Weigh(d_, tile);
    if (read_once_) {
      SumProducts(tile, 0);
      FinishMean();
    }
    scales_.MultiplyRows(x_, mean_, rows);
    AscendC::Sub(work_, d_, x_, tile.count);
    scales_.Prescale(work_, rows);
    Base::Write(work_, tile);
  }

  // Each row's sum of d_ x_ over one stretch, into mean_.
  __aicore__ inline void SumProducts(const RopeTile& tile, uint32_t stretch) {
    const RowTile rows = Base::Stretch(tile, stretch);
    AscendC::Mul(work_, d_[stretch * tile.part_pitch], x_[stretch * tile.part_pitch], rows.count);
    ReduceRows<Op::kAdd>(mean_, work_, rows.rows);
  }

  __aicore__ inline void ClearSums() {
    AscendC::Duplicate(column_sums_, 0.0f, t_.tile_channels);
    for (int64_t at = 0; at < t_.head_dim; at += t_.tile_channels) {
      vectors_.WriteVector(own_sums_[at], column_sums_,
                           static_cast<uint32_t>(Lesser<int64_t>(t_.tile_channels, t_.head_dim - at)));
    }
  }

  // Moves the column sums to the workspace.
  __aicore__ inline void SaveSums(const RopeTile& tile) {
    Synchronise<AscendC::HardEvent::MTE3_MTE2>();
    Base::ReadChannels(work_, own_sums_, tile);
    AscendC::Add(work_, work_, column_sums_, tile.pitch);
    for (uint32_t i = 0; i < tile.parts; ++i)
      vectors_.WriteVector(own_sums_[tile.channel + i * tile.part_distance], work_[i * tile.part_pitch],
                           tile.length);
    AscendC::Duplicate(column_sums_, 0.0f, t_.tile_channels);
  }

  const uint32_t lanes_;
  GlobalTensor<T> dy_;
  GM_ADDR dweight_;
  GlobalTensor<float> own_sums_;
  GlobalTensor<float> all_sums_;  // of this tensor's cores
  LocalTensor<float> d_;
  LocalTensor<float> column_sums_;
  LocalTensor<float> mean_;
  RunningSum products_;
};

}  // namespace mco
