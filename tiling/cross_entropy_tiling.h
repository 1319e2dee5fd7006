// What cross_entropy_plan.h tells the kernels. Plain C++11.
#pragma once

#include "row_tiling.h"

namespace mco {

// Floats in each of the forward kernel's slot vectors: one for each row of a tile, or a block for each of 32
// chunks.
constexpr uint32_t kSlotFloats = 32 * kBlockFloats;

struct CrossEntropyTiling {
  RowTiling cut;
  int64_t ignore_index;
  uint32_t label_bytes;
  float smoothing;
  float inverse_width;
  float softcap;  // or 0
  float inverse_softcap;
  float nan;  // a kernel has no library to name one
};

}  // namespace mco
