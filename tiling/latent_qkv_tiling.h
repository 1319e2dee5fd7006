// What tiling/latent_qkv_plan.h tells the kernels of latent_qkv. Plain C++11.
#pragma once

#include "rope_tiling.h"

namespace mco {

// Each core first takes its share of q, as RoPE does. Then it takes tiles of k_rope, and with each all heads
// of those tokens in kv, k and v, some at a time.
struct LatentTiling {
  RopeTiling q;
  RopeTiling key;  // of k_rope, in one chunk
  uint32_t plain;  // channels of k that do not turn
  uint32_t values;
  uint32_t tile_heads;
  uint32_t buffer;  // elements that hold those heads of k and of v
};

}  // namespace mco
