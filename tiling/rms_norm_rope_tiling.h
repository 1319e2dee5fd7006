// What tiling/rms_norm_rope_plan.h tells the kernels of RoPE with its norms. Plain C++11.
#pragma once

#include "rms_norm_tiling.h"
#include "rope_tiling.h"

namespace mco {

// The fields of a RopeTiling that depend on the tensor.
struct HeadsCut {
  int64_t heads;
  int64_t token_blocks;
  int64_t full_blocks;
  int64_t head_blocks;
  uint32_t tile_tokens;
  uint32_t tile_heads;
  uint32_t plane;
  uint32_t table_plane;
};

// Each of q and k is cut as RoPE cuts a single tensor, and has cores of its own. So a core needs one weight,
// and sums one gradient. A band is the tiles that hold the same heads of the same tokens, one for each chunk
// of channels. Each core takes an unbroken range of bands.
//
// Every 64 bytes of a tiling delay the start, so k has only what differs from q.
struct NormRopeTiling {
  RopeTiling q;
  HeadsCut k;
  NormConstants norm;
  RowBuffers vectors;  // for the weight and its gradient
  uint32_t cores[2];
  uint32_t sum_rows[2];        // in which a core keeps its sums for the weight's gradient
  uint32_t spreads_weight[2];  // a copy of the weight is laid out as the tables are
  uint32_t lends_buffer;       // x's buffer stands in for the gradient's third plane
  uint32_t float_weights;      // else they have q's dtype
};

}  // namespace mco
