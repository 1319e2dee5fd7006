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
class RmsNormGradKernel : RmsNormRows<T, W, kResidual, DeepRowQueues<2>> {
  using Base = RmsNormRows<T, W, kResidual, DeepRowQueues<2>>;
  using Base::cut_;
  using Base::queues_;
  using Base::scales_;
  using Base::work_;
  using Base::x_;
  using Base::x_source_;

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

  // Saves the row's scale and -mean(g n) in the workspace.
  __aicore__ inline void MeasureWideRow(int64_t band) {
    products_.Clear();
    for (int64_t chunk = 0; chunk < cut_.chunks; ++chunk) {
      const RowTile tile(cut_, band, chunk);
      Base::Fetch(tile);
      scales_.Measure(x_, work_, tile, &products_);
      queues_.Read(dy_, dy_source_, tile);
      Base::Weigh(dy_, tile);
      scales_.SumProducts(mean_, dy_, x_, work_, tile);
      products_.Add(mean_, 1);
    }
    scales_.Finish();
    AscendC::Muls(mean_, products_.Total(), -t_.norm.inverse_width, cut_.lanes);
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
      if (!kResidual && t_.long_rows) {
        DifferentiateLongRows(first, end);
      } else {
        for (int64_t band = first; band < end; band += cores_)
          Differentiate(band, RowTile(cut_, band, chunk));
      }
      if (first != core_) {
        Synchronise<AscendC::HardEvent::MTE3_MTE2>();
        queues_.ReadVector(work_, sums, columns.rows.length);
        AscendC::Add(column_sums_, column_sums_, work_, columns.rows.length);
      }
      if (end == cut_.bands && cut_.chunks == 1) {  // the last sums can leave from where they are
        Synchronise<AscendC::HardEvent::V_MTE3>();
        Store(sums, column_sums_, OneRow(columns.rows.length));
      } else {
        queues_.WriteVector(sums, column_sums_, columns.rows.length);
      }
    }
  }

  __aicore__ inline void Differentiate(int64_t band, const RowTile& tile) {
    Normalise(band, tile);
    queues_.Read(dy_, dy_source_, tile);
    AddProducts(column_sums_, 1, dy_, x_, work_, tile.rows);

    Base::Weigh(dy_, tile);
    if (cut_.chunks == 1) {
      scales_.SumProducts(mean_, dy_, x_, work_, tile);
      AscendC::Muls(mean_, mean_, -t_.norm.inverse_width, cut_.lanes);
    }
    scales_.MultiplyAndAdd(x_, mean_, dy_, tile);
    scales_.Scale(x_, tile);
    scales_.Prescale(x_, tile);
    if constexpr (kResidual) {
      queues_.Read(dy_, dsum_, tile);
      AscendC::Add(x_, x_, dy_, tile.count);
    }
    queues_.Write(dx_, x_, tile);
  }

  // The same for bands of a few long rows, where factors that are scalars save two and a half passes.
  // While the scalar unit waits for them, the vector pipe widens dy, and then the next band's x.
  __aicore__ inline void DifferentiateLongRows(int64_t first, int64_t end) {
    if (first >= end) return;
    const uint32_t width = static_cast<uint32_t>(cut_.width), pitch = cut_.tile_columns;
    const event_t reduced = static_cast<event_t>(GetTPipePtr()->FetchEventID(AscendC::HardEvent::V_S));
    // Two planes hold x in turn, and both lie in other banks than dy.
    const LocalTensor<float> dy = work_, planes[2] = {x_, x_[cut_.tile_rows * pitch]};
    queues_.Read(x_, x_source_, RowTile(cut_, first, 0));
    const LocalTensor<float> weight = Base::weight_.For(RowTile(cut_, first, 0), queues_);
    Request(dy_source_, first, end);
    Request(x_source_, first + cores_, end);
    for (int64_t band = first, turn = 0; band < end; band += cores_, turn = 1 - turn) {
      const RowTile tile(cut_, band, 0);
      const LocalTensor<float> x = planes[turn], work = planes[1 - turn];
      scales_.Measure(x, work, tile);
      scales_.FindScales();
      AscendC::SetFlag<AscendC::HardEvent::V_S>(reduced);
      TakeAndRequest(dy, dy_source_, band, end);
      AscendC::WaitFlag<AscendC::HardEvent::V_S>(reduced);

      float scale[kMostRepeats * kRepeatFloats / kLongRow];
      for (uint32_t row = 0, at = 0; row < tile.rows.count; ++row, at += pitch) {
        scale[row] = scales_.TakeScale(row);
        AscendC::Muls(x[at], x[at], scale[row], width);
        AscendC::MulAddDst(column_sums_, dy[at], x[at], width);
      }
      Combine<Op::kMul>(dy, dy, PerColumn(weight), tile.rows);
      scales_.SumProducts(mean_, dy, x, work, tile);
      AscendC::SetFlag<AscendC::HardEvent::V_S>(reduced);
      if (band + cores_ < end) TakeAndRequest(work, x_source_, band + cores_, end);
      AscendC::WaitFlag<AscendC::HardEvent::V_S>(reduced);

      for (uint32_t row = 0, at = 0; row < tile.rows.count; ++row, at += pitch) {
        AscendC::Axpy(dy[at], x[at], mean_.GetValue(row) * -t_.norm.inverse_width, width);
        AscendC::Muls(dy[at], dy[at], scale[row], width);
      }
      scales_.Prescale(dy, tile);
      queues_.Write(dx_, dy, tile);
    }
  }

  // A scalar unit that waits cannot issue copies ahead of the vector pipe, so they are asked for a band
  // early.
  __aicore__ inline void TakeAndRequest(const LocalTensor<float>& to, const GlobalTensor<T>& from,
                                        int64_t band, int64_t end) {
    queues_.template Take<T>(to, RowTile(cut_, band, 0));
    Request(from, band + cores_, end);
  }

  __aicore__ inline void Request(const GlobalTensor<T>& from, int64_t band, int64_t end) {
    if (band < end) queues_.Request(from, RowTile(cut_, band, 0));
  }

  // Leaves n in x_.
  __aicore__ inline void Normalise(int64_t band, const RowTile& tile) {
    Base::Fetch(tile);
    if (cut_.chunks == 1) {
      scales_.Measure(x_, work_, tile);
      scales_.Finish();
    } else {
      queues_.ReadVector(scales_.saved(), saved_[band * SavedFloats()], SavedFloats());
      scales_.Prescale(x_, tile);
    }
    scales_.Scale(x_, tile);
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
