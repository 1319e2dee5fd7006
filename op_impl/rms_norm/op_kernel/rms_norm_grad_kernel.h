// With s = 1 / sqrt(mean(x^2) + eps), n = x s and g = dy (offset + weight):
//   dx = s (g - n mean(g n)) [+ dsum]      dweight = the sum of dy n over the rows
//
// Each core sums dweight over its own rows into the workspace. After a barrier the cores share out the
// columns and add those sums in a fixed order, so there are no atomics and every run gives the same bits.
#pragma once

#include "core_sums.h"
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
  using Base::queues_;
  using Base::scales_;
  using Base::work_;
  using Base::x_;

 public:
  __aicore__ inline RmsNormGradKernel(AscendC::TPipe& pipe, const RmsNormGradTensors& at,
                                      const RmsNormTiling& tiling)
      : Base(pipe, at.x, at.residual, at.weight, tiling,
             kRmsNormGradPlanes * tiling.cut.plane + tiling.cut.tile_columns),
        t_(tiling),
        core_(AscendC::GetBlockIdx()),
        cores_(AscendC::GetBlockNum()),
        dy_source_(TensorAt<T>(at.dy, cut_.bypass_l2)),
        dsum_(TensorAt<T>(at.dsum, cut_.bypass_l2)),
        dx_(TensorAt<T>(at.dx)),
        dweight_(TensorAt<W>(at.dweight)),
        core_sums_(TensorAt<float>(AscendC::GetUserWorkspace(at.workspace))),
        saved_(core_sums_[cores_ * cut_.width]),
        dy_(x_[cut_.plane]),
        column_sums_(dy_[cut_.plane]),
        mean_(scales_.saved()[2 * cut_.lanes]),
        products_(pipe, cut_.lanes) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    do {
      int64_t first = core_;
      do {
        ProcessRun(first, Lesser(cut_.bands, first + kRmsNormRun * cores_));
        first += kRmsNormRun * cores_;
      } while (first < cut_.bands);
    } while (scales_.StartAgain());
    AscendC::SyncAll();
    AddUpCores(dweight_, {core_sums_, core_, cores_, cut_.width}, t_.strip, x_, queues_);
  }

 private:
  __aicore__ inline uint32_t SavedFloats() const { return kRmsNormSaved * cut_.lanes; }

  // Saves the row's scale and mean(g n) in the workspace.
  __aicore__ inline void MeasureWideRow(int64_t band) {
    products_.Clear();
    for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) {
      const RowTile tile(cut_, band, chunk);
      Base::Fetch(tile);
      scales_.Measure(x_, tile, &products_);
      queues_.Read(dy_, dy_source_, tile);
      Base::Weigh(dy_, tile);
      SumProducts(tile);
      products_.Add(mean_, 1);
    }
    scales_.Finish();
    AscendC::Muls(mean_, products_.Total(), t_.inverse_width, cut_.lanes);
    AscendC::Mul(mean_, mean_, scales_.scale(), cut_.lanes);
    queues_.WriteVector(saved_[band * SavedFloats()], scales_.saved(), SavedFloats());
  }

  // The core's bands from `first` to `end`. Column sums that are taken in runs round less than one long sum,
  // and a run of wide rows is still in L2 when it is read again.
  __aicore__ inline void ProcessRun(int64_t first, int64_t end) {
    // Only one chunk's column sums fit in UB, so wide rows are all measured first.
    if (cut_.chunks > 1) {
      for (int64_t band = first; band < end; band += cores_) MeasureWideRow(band);
      Synchronise<AscendC::HardEvent::MTE3_MTE2>();
    }
    for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) {
      const RowTile columns(cut_, 0, chunk);
      const GlobalTensor<float> sums = core_sums_[core_ * cut_.width + columns.column];
      AscendC::Duplicate(column_sums_, 0.0f, cut_.tile_columns);
      for (int64_t band = first; band < end; band += cores_) Differentiate(band, RowTile(cut_, band, chunk));
      if (first != core_) {
        Synchronise<AscendC::HardEvent::MTE3_MTE2>();
        queues_.ReadVector(work_, sums, columns.rows.length);
        AscendC::Add(column_sums_, column_sums_, work_, columns.rows.length);
      }
      queues_.WriteVector(sums, column_sums_, columns.rows.length);
    }
  }

  __aicore__ inline void Differentiate(int64_t band, const RowTile& tile) {
    Normalise(band, tile);
    queues_.Read(dy_, dy_source_, tile);
    AscendC::Mul(work_, dy_, x_, tile.count);
    AddToColumnSums(tile.rows);

    Base::Weigh(dy_, tile);
    if (cut_.chunks == 1) {
      SumProducts(tile);
      AscendC::Muls(mean_, mean_, t_.inverse_width, cut_.lanes);
    }
    scales_.MultiplyRows(x_, mean_, tile);
    AscendC::Sub(work_, dy_, x_, tile.count);
    scales_.Scale(work_, tile);
    scales_.Prescale(work_, tile);
    if constexpr (kResidual) {
      queues_.Read(x_, dsum_, tile);
      AscendC::Add(work_, work_, x_, tile.count);
    }
    queues_.Write(dx_, work_, tile);
  }

  // Leaves n in x_.
  __aicore__ inline void Normalise(int64_t band, const RowTile& tile) {
    Base::Fetch(tile);
    if (cut_.chunks == 1) {
      scales_.Measure(x_, tile);
      scales_.Finish();
    } else {
      queues_.ReadVector(scales_.saved(), saved_[band * SavedFloats()], SavedFloats());
      scales_.Prescale(x_, tile);
    }
    scales_.Scale(x_, tile);
  }

  // Each row's sum of dy_ x_, into mean_.
  __aicore__ inline void SumProducts(const RowTile& tile) {
    AscendC::Mul(work_, dy_, x_, tile.count);
    ReduceRows<Op::kAdd>(mean_, work_, tile.rows);
  }

  // Of work_. Two rows may lie in the same banks, so it is quicker to add each than to add them first.
  __aicore__ inline void AddToColumnSums(const Rows& rows) {
    if (rows.count == 2) {
      AscendC::Add(column_sums_, column_sums_, work_[rows.ub_pitch], rows.length);
    } else {
      AddUpColumns(work_, rows);
    }
    AscendC::Add(column_sums_, column_sums_, work_, rows.length);
  }

  const RmsNormTiling& t_;
  int64_t core_;
  int64_t cores_;
  GlobalTensor<T> dy_source_;
  GlobalTensor<T> dsum_;
  GlobalTensor<T> dx_;
  GlobalTensor<W> dweight_;
  GlobalTensor<float> core_sums_;  // [cores, width]
  GlobalTensor<float> saved_;      // for each wide row
  LocalTensor<float> dy_;
  LocalTensor<float> column_sums_;
  LocalTensor<float> mean_;
  RunningSum products_;
};

}  // namespace mco
