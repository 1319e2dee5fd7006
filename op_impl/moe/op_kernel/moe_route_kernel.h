// Each token's top_k experts by score + bias, among its best groups, and their scores as weights.
#pragma once

#include "moe_choice.h"

namespace mco {

struct MoeRouteTensors {
  GM_ADDR logits;
  GM_ADDR bias;
  GM_ADDR weights;
  GM_ADDR experts;
  GM_ADDR counts;
  GM_ADDR workspace;
};

template <class T, class B>
class MoeRouteKernel : MoeChoice<T> {
  using Base = MoeChoice<T>;
  using Base::columns_;
  using Base::keys_;
  using Base::queues_;
  using Base::scores_;
  using Base::t_;
  using Base::work_;

 public:
  __aicore__ inline MoeRouteKernel(AscendC::TPipe& pipe, const MoeRouteTensors& at, const MoeTiling& tiling)
      : Base(pipe, at.logits, at.workspace, tiling),
        at_(at),
        chosen_(ReserveFloats(pipe, t_.chosen.floats)),
        bias_(ReserveFloats(pipe, t_.experts.pitch)),
        best_(ReserveFloats(pipe, t_.groups.floats)),
        second_(ReserveFloats(pipe, t_.groups.floats)),
        group_columns_(ReserveFloats(pipe, t_.groups.floats)),
        first_of_group_(ReserveFloats(pipe, t_.groups.floats)),
        group_of_expert_(t_.groups.length > 0 ? ReserveFloats(pipe, t_.experts.floats) : work_) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    if (t_.biased) queues_.ReadVector(bias_, TensorAt<B>(at_.bias), t_.experts.length);
    if (t_.groups.length > 0) MakeGroupTables();
    for (int64_t index = AscendC::GetBlockIdx(); index < Base::Runs(); index += AscendC::GetBlockNum()) {
      const MoeRun run(t_, index);
      Base::ClearCounts();
      for (int64_t token = run.first; token < run.end; token += t_.tile_rows) Route(Base::TileAt(run, token));
      Base::Save(Base::part_counts_, run, Base::counts_);
    }
    AscendC::SyncAll();
    Base::template AddUpParts<int32_t>(at_.counts, Base::part_counts_);
  }

 private:
  __aicore__ inline void Route(const RowTile& tile) {
    const RowTile chosen = Base::ChosenOf(tile);
    Base::template Score<false>(tile, columns_);
    Base::NumberColumns(columns_, t_.experts.pitch);
    if (t_.biased) Combine<Op::kAdd>(keys_, scores_, PerColumn(bias_), tile.rows);
    Base::MakeKeys(t_.biased ? keys_ : scores_, tile);
    if (t_.groups.length > 0) ExcludeGroups(tile);

    AscendC::Duplicate(chosen_, 0.0f, chosen.count);
    for (uint32_t rank = 0; rank < t_.chosen.length; ++rank) {
      Base::TakeBest(keys_, columns_, tile.rows);
      Note(rank, tile.rows.count);
    }
    Base::CountTaken(tile);
    AscendC::Cast(As<int32_t>(work_), chosen_, AscendC::RoundMode::CAST_RINT, chosen.count);
    queues_.Write(TensorAt<float>(at_.experts), work_, chosen);
    Weigh(chosen);
  }

  // chosen_[row][rank] = the expert just taken. Each row has a block of it, of which the mask picks one lane.
  __aicore__ inline void Note(uint32_t rank, uint32_t height) {
    const uint32_t lane = rank % kBlockFloats;
    uint64_t mask[2] = {uint64_t{1} << lane, 0};
    const AscendC::UnaryRepeatParams strides{1, 1, static_cast<uint8_t>(t_.chosen.pitch / kBlockFloats), 1};
    AscendC::Muls(chosen_[rank - lane], Base::blocks_, -1.0f, mask, static_cast<uint8_t>(height), strides);
  }

  __aicore__ inline void Weigh(const RowTile& chosen) {
    const LocalTensor<float>& weights = keys_;
    Base::MakeOffsets(chosen_, chosen.rows.count, t_.chosen.pitch, t_.experts);
    Base::LookUp(weights, scores_, chosen_, 0, chosen.count);
    if (t_.normalize) {
      Base::AddUp(weights, chosen);
      Combine<Op::kDiv>(weights, weights, Base::Each(Base::total_, chosen.rows), chosen.rows);
    }
    AscendC::Muls(weights, weights, t_.scale, chosen.count);
    queues_.Write(TensorAt<float>(at_.weights), weights, chosen);
  }

  // A group need not start on a block, so Gather moves between experts and groups. Padding reads the last
  // group.
  __aicore__ inline void MakeGroupTables() {
    const int32_t groups = t_.groups.length, size = t_.experts.length / t_.groups.length;
    const float last = static_cast<float>(groups - 1);
    const uint32_t few = t_.tile_rows * t_.groups.pitch, many = t_.tile_rows * t_.experts.pitch;
    Base::NumberColumns(group_columns_, t_.groups.pitch);
    AscendC::Maxs(first_of_group_, group_columns_, -last, few);
    AscendC::Muls(first_of_group_, first_of_group_, static_cast<float>(-size), few);
    Base::MakeOffsets(first_of_group_, t_.tile_rows, t_.groups.pitch, t_.experts);

    Base::NumberColumns(group_of_expert_, t_.experts.pitch);
    AscendC::Adds(group_of_expert_, group_of_expert_, -0.5f, many);
    AscendC::Muls(group_of_expert_, group_of_expert_, -t_.inverse_group_size, many);
    AscendC::Cast(group_of_expert_, group_of_expert_, AscendC::RoundMode::CAST_FLOOR, many);
    AscendC::Mins(group_of_expert_, group_of_expert_, last, many);
    Base::MakeOffsets(group_of_expert_, t_.tile_rows, t_.experts.pitch, t_.groups);
  }

  __aicore__ inline void ExcludeGroups(const RowTile& tile) {
    const Rows rows{tile.rows.count, t_.groups.length, t_.groups.length, t_.groups.pitch};
    const uint32_t n = rows.count * rows.ub_pitch;
    Base::LookUp(best_, keys_, first_of_group_, 0, n);
    AscendC::Duplicate(second_, kMoeTaken, n);
    for (uint32_t member = 1; member < t_.experts.length / t_.groups.length; ++member) {
      Base::LookUp(work_, keys_, first_of_group_, member, n);
      AscendC::Max(second_, second_, work_, n);
      AscendC::Min(second_, second_, best_, n);
      AscendC::Max(best_, best_, work_, n);
    }
    AscendC::Add(best_, best_, second_, n);
    for (uint32_t rank = 0; rank < t_.top_groups; ++rank) Base::TakeBest(best_, group_columns_, rows);
    Base::LookUp(work_, best_, group_of_expert_, 0, tile.count);
    Base::Mark(work_, AscendC::CMPMODE::EQ, kMoeTaken, tile.count);
    Base::Keep(keys_, keys_, kMoeExcluded, tile.count);
  }

  const MoeRouteTensors& at_;
  LocalTensor<float> chosen_;
  LocalTensor<float> bias_;
  // One value for each token and group.
  LocalTensor<float> best_;
  LocalTensor<float> second_;
  LocalTensor<float> group_columns_;
  // Offsets for Gather.
  LocalTensor<float> first_of_group_;
  LocalTensor<float> group_of_expert_;
};

}  // namespace mco
