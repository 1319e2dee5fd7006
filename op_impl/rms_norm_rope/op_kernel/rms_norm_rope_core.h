// What falls to this core: q or k, and some of its bands.
#pragma once

#include "common.h"
#include "rms_norm_rope_tiling.h"

namespace mco {

struct NormRopeCore {
  // The cores of q and of k are evenly mixed, so that both have their share of those that start early.
  __aicore__ inline explicit NormRopeCore(const NormRopeTiling& tiling) : rope(tiling.q) {
    const uint32_t core = AscendC::GetBlockIdx(), all = tiling.cores[0] + tiling.cores[1];
    const uint32_t earlier_of_k = core * tiling.cores[1] / all;
    tensor = (core + 1) * tiling.cores[1] / all - earlier_of_k;
    index = tensor == 0 ? core - earlier_of_k : earlier_of_k;
    count = tiling.cores[tensor];
    if (tensor == 1) CutAs(tiling.k);
    first_band = FirstBand(index);
    end_band = FirstBand(index + 1);
  }

  RopeTiling rope;
  uint32_t tensor;  // 0 for q, 1 for k
  uint32_t index;   // among the cores of that tensor
  uint32_t count;
  int64_t first_band;
  int64_t end_band;

 private:
  __aicore__ inline void CutAs(const HeadsCut& cut) {
    rope.heads[0] = cut.heads;
    rope.token_blocks = cut.token_blocks;
    rope.full_blocks = cut.full_blocks;
    rope.head_blocks = cut.head_blocks;
    rope.tile_tokens = cut.tile_tokens;
    rope.tile_heads = cut.tile_heads;
    rope.plane = rope.float_plane = cut.plane;
    rope.table_plane = cut.table_plane;
  }

  // The first cores start first, so they take the bands that are left over.
  __aicore__ inline int64_t FirstBand(int64_t core) const {
    const bool empty = rope.tokens == 0 || rope.head_dim == 0;
    const int64_t bands = empty ? 0 : rope.sequences * rope.token_blocks * rope.head_blocks;
    return core * (bands / count) + Lesser<int64_t>(core, bands % count);
  }
};

}  // namespace mco
