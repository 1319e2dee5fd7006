// What moe_plan.h tells the kernels. Plain C++11.
#pragma once

#include "moe_scores_tiling.h"
#include "row_tiling.h"

namespace mco {

// A tile's rows of `length` values, one row for each token.
struct MoePlane {
  uint32_t length;
  uint32_t pitch;
  uint32_t floats;
};

// The logits are [tokens, sequences, experts]. Each sequence's tokens are cut into `parts` runs, which are
// dealt to the cores in turn, and a run into tiles of `tile_rows` whole rows.
struct MoeTiling {
  int64_t tokens;
  int64_t sequences;
  int64_t parts;
  int64_t part_tokens;
  uint32_t tile_rows;
  uint32_t lanes;  // floats that hold one value for each row of a tile
  MoePlane experts;
  MoePlane chosen;
  MoePlane groups;  // of length 0 if all take part
  uint32_t top_groups;
  uint32_t score;  // a MoeScore
  uint32_t biased;
  uint32_t normalize;
  float scale;
  float inverse_group_size;
  RowBuffers buffers;
};

}  // namespace mco
