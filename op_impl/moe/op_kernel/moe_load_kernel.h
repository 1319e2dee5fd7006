// For each sequence and expert: the sum of its normalised scores, and how many tokens have it in their top_k.
#pragma once

#include "moe_choice.h"

namespace mco {

template <class T>
class MoeLoadKernel : MoeChoice<T> {
  using Base = MoeChoice<T>;
  using Base::columns_;
  using Base::scores_;
  using Base::t_;

 public:
  __aicore__ inline MoeLoadKernel(AscendC::TPipe& pipe, GM_ADDR logits, GM_ADDR workspace,
                                  const MoeTiling& tiling)
      : Base(pipe, logits, workspace, tiling), shares_(pipe, t_.experts.pitch) {}

  __aicore__ inline void Process(GM_ADDR shares, GM_ADDR counts) {
    KeepInfAndNan();
    const GlobalTensor<float> part_shares = Base::part_counts_[t_.parts * Base::Width()];
    for (int64_t index = AscendC::GetBlockIdx(); index < Base::Runs(); index += AscendC::GetBlockNum()) {
      const MoeRun run(t_, index);
      Base::ClearCounts();
      shares_.Clear();
      for (int64_t token = run.first; token < run.end; token += t_.tile_rows) Add(Base::TileAt(run, token));
      Base::Save(Base::part_counts_, run, Base::counts_);
      Base::Save(part_shares, run, shares_.Total());
    }
    AscendC::SyncAll();
    Base::template AddUpParts<float>(shares, part_shares);
    Base::template AddUpParts<int32_t>(counts, Base::part_counts_);
  }

 private:
  __aicore__ inline void Add(const RowTile& tile) {
    Base::template Score<false>(tile, columns_);
    Base::NumberColumns(columns_, t_.experts.pitch);
    Base::MakeKeys(scores_, tile);
    for (uint32_t rank = 0; rank < t_.chosen.length; ++rank) Base::TakeBest(Base::keys_, columns_, tile.rows);
    Base::CountTaken(tile);

    Base::AddUp(scores_, tile);
    Combine<Op::kDiv>(scores_, scores_, Base::Each(Base::total_, tile.rows), tile.rows);
    AddUpColumns(scores_, tile.rows);
    shares_.Add(scores_, tile.rows.length);
  }

  RunningSum shares_;
};

}  // namespace mco
