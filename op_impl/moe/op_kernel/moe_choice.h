// Choosing each token's best experts, and counting the tokens of each expert.
//
// A whole tile takes its best at once, then its second best, and so on. Nothing waits for the scalar unit,
// and ties do not depend on the chip's sort. Each run leaves its sums in the workspace. After a barrier the
// cores add those in a fixed order, so there are no atomics.
#pragma once

#include "moe_rows.h"

namespace mco {

template <class T>
class MoeChoice : protected MoeRows<T> {
  using Base = MoeRows<T>;

 protected:
  using Base::bits_;
  using Base::per_row_;
  using Base::queues_;
  using Base::t_;
  using Base::work_;

  __aicore__ inline MoeChoice(AscendC::TPipe& pipe, GM_ADDR logits, GM_ADDR workspace,
                              const MoeTiling& tiling)
      : Base(pipe, logits, tiling),
        keys_(Base::spare_),
        columns_(ReserveFloats(pipe, t_.experts.floats)),
        counts_(ReserveFloats(pipe, t_.experts.pitch)),
        part_counts_(TensorAt<float>(AscendC::GetUserWorkspace(workspace))) {}

  // Fills keys_, once the tile has its scores.
  __aicore__ inline void MakeKeys(const LocalTensor<float>& from, const RowTile& tile) {
    AscendC::Compare(bits_, from, from, AscendC::CMPMODE::EQ, tile.count);
    Base::Keep(keys_, from, kMoeHighestKey, tile.count);
    AscendC::Mins(keys_, keys_, kMoeHighestKey, tile.count);
    AscendC::Maxs(keys_, keys_, -kMoeHighestKey, tile.count);
  }

  // Marks each row's first largest key as taken, and leaves minus its column in blocks_. `columns` is from
  // NumberColumns.
  __aicore__ inline void TakeBest(const LocalTensor<float>& keys, const LocalTensor<float>& columns,
                                  const Rows& rows) {
    const uint32_t n = rows.count * rows.ub_pitch;
    Copy(work_, keys, n);
    ReduceRows<Op::kMax>(per_row_, work_, rows);
    Combine<Op::kSub>(work_, keys, Base::Each(per_row_, rows), rows);
    Base::Mark(work_, AscendC::CMPMODE::EQ, 0.0f, n);
    Base::Keep(work_, columns, kMoeTaken, n);
    ReduceRows<Op::kMax>(per_row_, work_, rows);
    // Padding included, so that every bit is defined.
    const Rows padded{rows.count, rows.ub_pitch, rows.gm_pitch, rows.ub_pitch};
    Combine<Op::kSub>(work_, columns, Base::Each(per_row_, rows), padded);
    Base::Mark(work_, AscendC::CMPMODE::NE, 0.0f, n);
    Base::Keep(keys, keys, kMoeTaken, n);
  }

  __aicore__ inline void ClearCounts() { AscendC::Duplicate(As<int32_t>(counts_), 0, t_.experts.pitch); }

  __aicore__ inline void CountTaken(const RowTile& tile) {
    Base::Mark(keys_, AscendC::CMPMODE::NE, kMoeTaken, tile.count);
    AscendC::Duplicate(work_, 0.0f, tile.count);
    Base::Keep(work_, work_, 1.0f, tile.count);
    AddUpColumns(work_, tile.rows);
    AscendC::Cast(As<int32_t>(work_), work_, AscendC::RoundMode::CAST_RINT, tile.rows.length);
    AscendC::Add(As<int32_t>(counts_), As<int32_t>(counts_), As<int32_t>(work_), tile.rows.length);
  }

  // Integers pass through the queues as floats, whose bits a copy keeps.
  __aicore__ inline void Save(const GlobalTensor<float>& parts, const MoeRun& run,
                              const LocalTensor<float>& sums) {
    queues_.WriteVector(parts[run.part * Base::Width() + run.column], sums, t_.experts.length);
  }

  // After the barrier. The cores share out the columns in strips.
  template <class Number>
  __aicore__ inline void AddUpParts(GM_ADDR total, const GlobalTensor<float>& parts) {
    const int64_t width = Base::Width(), step = AscendC::GetBlockNum() * kRepeatFloats;
    const uint32_t height = static_cast<uint32_t>(t_.parts);
    const LocalTensor<Number> sums = As<Number>(work_);
    for (int64_t column = AscendC::GetBlockIdx() * kRepeatFloats; column < width; column += step) {
      const uint32_t length = static_cast<uint32_t>(Lesser<int64_t>(kRepeatFloats, width - column));
      Synchronise<AscendC::HardEvent::V_MTE2>();
      Load(work_, parts[column], {height, length, width, kRepeatFloats});
      Synchronise<AscendC::HardEvent::MTE2_V>();
      for (uint32_t left = height; left > 1; left = (left + 1) / 2)
        AscendC::Add(sums, sums, sums[(left + 1) / 2 * kRepeatFloats], left / 2 * kRepeatFloats);
      queues_.WriteVector(TensorAt<float>(total)[column], work_, length);
    }
  }

  LocalTensor<float> keys_;
  LocalTensor<float> columns_;
  LocalTensor<float> counts_;        // int32, of the run
  GlobalTensor<float> part_counts_;  // int32 [parts, sequences, experts]
};

}  // namespace mco
