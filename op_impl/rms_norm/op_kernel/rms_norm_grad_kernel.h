// With s = 1 / sqrt(mean(x^2) + eps), n = x s and g = dy weight:
//   dx = s (g - n mean(g n)) [+ dsum]      dweight = the sum of dy n over the rows
//
// Each core sums dweight over its own rows into the workspace. After a barrier the cores share out the
// columns and add those sums in a fixed order, so there are no atomics and every run gives the same bits.
#pragma once

#include "rms_norm_rows.h"

namespace mco {

struct RmsNormGradTensors {
  GM_ADDR dy;
  GM_ADDR dsum;
  GM_ADDR x;
  GM_ADDR residual;
  GM_ADDR weight;
  GM_ADDR dx;
  GM_ADDR dweight;
  GM_ADDR workspace;
};

template <class T, class W, bool kResidual>
class RmsNormGradKernel : RmsNormRows<T, W, kResidual> {
  using Base = RmsNormRows<T, W, kResidual>;
  using Base::cut_;
  using Base::prescale_;
  using Base::queues_;
  using Base::scale_;
  using Base::t_;
  using Base::work_;
  using Base::x_;

 public:
  __aicore__ inline RmsNormGradKernel(AscendC::TPipe& pipe, const RmsNormGradTensors& at,
                                      const RmsNormTiling& tiling)
      : Base(pipe, at.x, at.residual, at.weight, tiling, kRmsNormGradPlanes),
        core_(AscendC::GetBlockIdx()),
        cores_(AscendC::GetBlockNum()),
        dy_source_(TensorAt<T>(at.dy, cut_.bypass_l2)),
        dsum_(TensorAt<T>(at.dsum, cut_.bypass_l2)),
        dx_(TensorAt<T>(at.dx)),
        dweight_(TensorAt<W>(at.dweight)),
        core_sums_(TensorAt<float>(AscendC::GetUserWorkspace(at.workspace))),
        saved_(core_sums_[cores_ * cut_.width]),
        dy_(x_[cut_.plane]),
        mean_(scale_[cut_.lanes]),
        products_(pipe, cut_.lanes),
        column_sums_(pipe, cut_.tile_columns) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    // Only one chunk's column sums fit in UB, so wide rows are all measured first.
    if (cut_.chunks > 1) {
      for (int64_t band = core_; band < cut_.bands; band += cores_) {
        MeasureBand(band);
        queues_.WriteVector(saved_[band * SavedFloats()], prescale_, SavedFloats());
      }
      Synchronise<AscendC::HardEvent::MTE3_MTE2>();
    }
    for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) {
      column_sums_.Clear();
      for (int64_t band = core_; band < cut_.bands; band += cores_) {
        const RowTile tile(cut_, band, chunk);
        if (cut_.chunks > 1) {
          Recall(band, tile);
        } else {
          MeasureBand(band);
        }
        Differentiate(tile);
      }
      const RowTile columns(cut_, 0, chunk);
      queues_.WriteVector(core_sums_[core_ * cut_.width + columns.column], column_sums_.Total(),
                          columns.rows.length);
    }
    AscendC::SyncAll();
    AddUpCores();
  }

 private:
  // prescale_, scale_ and mean_ lie one after another.
  __aicore__ inline uint32_t SavedFloats() const { return kRmsNormSaved * cut_.lanes; }

  // Finds the rows' scale and mean(g n). The last chunk of x, prescaled, and of dy stay in their planes.
  __aicore__ inline void MeasureBand(int64_t band) {
    products_.Clear();
    for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) {
      const RowTile tile(cut_, band, chunk);
      Base::Fetch(tile);
      queues_.Read(dy_, dy_source_, tile);
      Base::Measure(tile);
      if (Base::kPrescales && chunk > 0) products_.Multiply(Base::ratio_);
      Base::Weigh(work_, dy_, tile);
      AscendC::Mul(work_, work_, x_, tile.count);
      ReduceRows<Op::kAdd>(Base::part_, work_, tile.rows);
      products_.Add(Base::part_, cut_.lanes);
    }
    Base::FindScale();
    AscendC::Muls(mean_, products_.Total(), t_.inverse_width, cut_.lanes);
    AscendC::Mul(mean_, mean_, scale_, cut_.lanes);
  }

  // Brings UB to where MeasureBand would leave it, had this chunk been the last.
  __aicore__ inline void Recall(int64_t band, const RowTile& tile) {
    queues_.ReadVector(prescale_, saved_[band * SavedFloats()], SavedFloats());
    Base::Fetch(tile);
    queues_.Read(dy_, dy_source_, tile);
    Base::Prescale(tile);
  }

  __aicore__ inline void Differentiate(const RowTile& tile) {
    Base::MultiplyRows(x_, scale_, tile);
    AscendC::Mul(work_, dy_, x_, tile.count);
    AddUpColumns(work_, tile.rows);
    column_sums_.Add(work_, tile.rows.length);

    Base::Weigh(dy_, dy_, tile);
    Base::MultiplyRows(x_, mean_, tile);
    AscendC::Sub(work_, dy_, x_, tile.count);
    Base::MultiplyRows(work_, scale_, tile);
    if constexpr (Base::kPrescales) Base::MultiplyRows(work_, prescale_, tile);
    if constexpr (kResidual) {
      queues_.Read(x_, dsum_, tile);
      AscendC::Add(work_, work_, x_, tile.count);
    }
    queues_.Write(dx_, work_, tile);
  }

  __aicore__ inline void AddUpCores() {
    for (int64_t column = core_ * t_.strip; column < cut_.width; column += cores_ * t_.strip) {
      const uint32_t length = static_cast<uint32_t>(Lesser<int64_t>(t_.strip, cut_.width - column));
      const Rows sums{static_cast<uint32_t>(cores_), length, cut_.width, t_.strip};
      Synchronise<AscendC::HardEvent::V_MTE2>();
      Load(x_, core_sums_[column], sums);
      Synchronise<AscendC::HardEvent::MTE2_V>();
      AddUpColumns(x_, sums);
      queues_.WriteVector(dweight_[column], x_, length);
    }
  }

  int64_t core_;
  int64_t cores_;
  GlobalTensor<T> dy_source_;
  GlobalTensor<T> dsum_;
  GlobalTensor<T> dx_;
  GlobalTensor<W> dweight_;
  GlobalTensor<float> core_sums_;  // [cores, width]
  GlobalTensor<float> saved_;      // for each wide row
  LocalTensor<float> dy_;
  LocalTensor<float> mean_;
  RunningSum products_;
  RunningSum column_sums_;
};

}  // namespace mco
