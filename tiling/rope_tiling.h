// What tiling/rope_plan.h tells the RoPE kernel. Plain C++11.
#pragma once

#include "layout.h"
#include "lead_tiling.h"

namespace mco {

// A tile is some tokens, some heads and some channels. The heads of k are numbered after those of q.
// Tiles are numbered by token block, then channel chunk, then head block, and each core takes an
// unbroken range of them; so it loads a block's cos and sin once for all the heads.
//
// A chunk's channels all turn or all pass through. But with `whole_heads` a head is one chunk of both kinds,
// so that copies from and to global memory are unbroken, and the channels that turn are picked out in UB.
struct RopeTiling {
  int64_t sequences;  // more than 1 only with heads_outside
  int64_t tokens;     // in a sequence
  int64_t heads[2];
  int64_t head_dim;
  int64_t rotary_dim;

  // These four are as in RopeProblem.
  int64_t inner;
  int64_t index_outer_stride;
  int64_t index_inner_stride;
  int64_t table_rows;

  int64_t tiles;
  int64_t token_blocks;   // in a sequence
  int64_t full_blocks;    // come first; the others have one token fewer
  int64_t rotary_chunks;  // come first
  int64_t chunks;         // the others hold channels that pass through
  int64_t head_blocks;
  uint32_t tile_tokens;
  uint32_t tile_heads;
  uint32_t tile_channels;  // a multiple of 2 * kRowAlignment, or with `interleaved` of kRowAlignment

  uint32_t plane;        // elements that hold a tile
  uint32_t float_plane;  // elements that hold its channels that turn
  uint32_t table_plane;  // elements that hold its cos, or its sin
  uint16_t buffers;
  uint16_t lead;            // see lead_tiling.h
  uint32_t position_bytes;  // 0 without positions
  uint32_t heads_outside;
  uint32_t interleaved;
  uint32_t backward;
  uint32_t tail;
  uint32_t inverse;
  uint32_t whole_heads;
  uint32_t gathers;  // needs a PairGather
  uint32_t bypass_l2;
};

}  // namespace mco
