// What tiling/adam_w_plan.h tells the kernels that work on lists of tensors. Plain C++11.
#pragma once

#include "row_tiling.h"

namespace mco {

// Within the 256 that the vendor's operators on lists take, and the lengths fit in 2 KiB of tiling.
constexpr int64_t kLongestList = 192;

// Each tensor is cut into tiles, and the tiles of all tensors are dealt to the cores in turn.
struct ListTiling {
  int64_t lengths[kLongestList];
  uint32_t count;
  uint32_t tile;   // whole repeats
  uint32_t plane;  // floats that hold a tile
  uint32_t bypass_l2;
  RowBuffers buffers;
};

struct AdamWTiling {
  ListTiling cut;
  float gain1;  // these four are as in AdamWOptions
  float gain2;
  float eps;
  float max_norm;
  uint32_t advance;
};

constexpr uint32_t kAdamWPlanes = 4;
constexpr uint32_t kAdamWMaskFloats = 512;  // hold a bit for each element of the largest tile

// Added to the norm before the limit is divided by it, as in PyTorch.
constexpr float kClipEps = 1e-6f;

}  // namespace mco
