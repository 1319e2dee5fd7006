// The logits' gradient, from that of the weights or of the shares. Both compute the scores again.
#pragma once

#include "moe_rows.h"

namespace mco {

template <class T>
class MoeRouteGradKernel : MoeRows<T> {
  using Base = MoeRows<T>;
  using Base::queues_;
  using Base::t_;
  using Base::work_;

 public:
  __aicore__ inline MoeRouteGradKernel(AscendC::TPipe& pipe, GM_ADDR dweights, GM_ADDR logits,
                                       GM_ADDR experts, GM_ADDR dlogits, const MoeTiling& tiling)
      : Base(pipe, logits, tiling),
        dweights_(TensorAt<float>(dweights)),
        experts_(TensorAt<float>(experts)),
        dlogits_(TensorAt<T>(dlogits)),
        gradient_(ReserveFloats(pipe, t_.experts.floats)),
        columns_(ReserveFloats(pipe, t_.experts.floats)),
        chosen_(ReserveFloats(pipe, t_.chosen.floats)),
        row_starts_(ReserveFloats(pipe, t_.lanes)) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    Base::NumberColumns(columns_, t_.experts.pitch);
    const LocalTensor<int32_t> starts = As<int32_t>(row_starts_);
    AscendC::CreateVecIndex(starts, 0, t_.lanes);
    AscendC::Muls(starts, starts, static_cast<int32_t>(t_.chosen.pitch * sizeof(float)), t_.lanes);
    for (int64_t index = AscendC::GetBlockIdx(); index < Base::Runs(); index += AscendC::GetBlockNum()) {
      const MoeRun run(t_, index);
      for (int64_t token = run.first; token < run.end; token += t_.tile_rows)
        Differentiate(Base::TileAt(run, token));
    }
  }

 private:
  __aicore__ inline void Differentiate(const RowTile& tile) {
    Base::template Score<true>(tile, gradient_);
    Scatter(tile);
    if (t_.normalize) {
      Base::Keep(work_, Base::scores_, 0.0f, tile.count);
      ReduceRows<Op::kAdd>(Base::total_, work_, tile.rows);
      AscendC::Adds(Base::total_, Base::total_, kMoeEps, tile.rows.count);
      Base::ThroughTotal(gradient_, tile);
      Base::Keep(gradient_, gradient_, 0.0f, tile.count);
    }
    Base::ThroughScores(gradient_, tile);
    queues_.Write(dlogits_, gradient_, tile);
  }

  // gradient_ = scale * dweights at the chosen experts, which bits_ marks, and 0 elsewhere.
  // The chip cannot scatter. So each expert finds its rank among the chosen, and gathers by that.
  __aicore__ inline void Scatter(const RowTile& tile) {
    const RowTile chosen = Base::ChosenOf(tile);
    const uint32_t n = tile.count, height = tile.rows.count;
    const Rows padded{height, t_.experts.pitch, t_.experts.pitch, t_.experts.pitch};
    const LocalTensor<float>& ranks = gradient_;
    queues_.Read(chosen_, experts_, chosen);  // as floats, whose bits a copy keeps
    AscendC::Cast(chosen_, As<int32_t>(chosen_), AscendC::RoundMode::CAST_NONE, chosen.count);
    AscendC::Duplicate(ranks, -1.0f, n);
    for (int32_t rank = 0; rank < static_cast<int32_t>(t_.chosen.length); ++rank) {
      Base::LookUp(Base::per_row_, chosen_, row_starts_, rank, height);
      Combine<Op::kAdd>(work_, columns_, Base::Each(Base::per_row_, padded), padded);
      Base::Mark(work_, AscendC::CMPMODE::NE, 0.0f, n);
      Base::Keep(ranks, ranks, static_cast<float>(rank), n);
    }
    Base::Mark(ranks, AscendC::CMPMODE::GE, 0.0f, n);
    AscendC::Maxs(work_, ranks, 0.0f, n);
    Base::MakeOffsets(work_, height, t_.experts.pitch, t_.chosen);

    queues_.Read(chosen_, dweights_, chosen);
    AscendC::Muls(chosen_, chosen_, t_.scale, chosen.count);
    Base::LookUp(gradient_, chosen_, work_, 0, n);
    Base::Keep(gradient_, gradient_, 0.0f, n);
  }

  GlobalTensor<float> dweights_;
  GlobalTensor<float> experts_;
  GlobalTensor<T> dlogits_;
  LocalTensor<float> gradient_;
  LocalTensor<float> columns_;
  LocalTensor<float> chosen_;
  LocalTensor<float> row_starts_;  // of chosen_, as offsets for Gather
};

template <class T>
class MoeLoadGradKernel : MoeRows<T> {
  using Base = MoeRows<T>;
  using Base::queues_;
  using Base::t_;

 public:
  __aicore__ inline MoeLoadGradKernel(AscendC::TPipe& pipe, GM_ADDR dshares, GM_ADDR logits, GM_ADDR dlogits,
                                      const MoeTiling& tiling)
      : Base(pipe, logits, tiling),
        dlogits_(TensorAt<T>(dlogits)),
        gradient_(ReserveFloats(pipe, t_.experts.floats)),
        dshares_(pipe, dshares, t_.experts.pitch) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    for (int64_t index = AscendC::GetBlockIdx(); index < Base::Runs(); index += AscendC::GetBlockNum()) {
      const MoeRun run(t_, index);
      for (int64_t token = run.first; token < run.end; token += t_.tile_rows)
        Differentiate(Base::TileAt(run, token));
    }
  }

 private:
  __aicore__ inline void Differentiate(const RowTile& tile) {
    Base::template Score<true>(tile, gradient_);
    AscendC::Duplicate(gradient_, 0.0f, tile.count);
    Combine<Op::kAdd>(gradient_, gradient_, PerColumn(dshares_.For(tile, queues_)), tile.rows);
    Base::AddUp(Base::scores_, tile);
    Base::ThroughTotal(gradient_, tile);
    Base::ThroughScores(gradient_, tile);
    queues_.Write(dlogits_, gradient_, tile);
  }

  GlobalTensor<T> dlogits_;
  LocalTensor<float> gradient_;
  ColumnValues<float> dshares_;
};

}  // namespace mco
