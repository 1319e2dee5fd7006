// What tiling/rms_norm_rope_plan.h tells the kernels of RoPE with its norms. Plain C++11.
#pragma once

#include "rms_norm_tiling.h"
#include "rope_tiling.h"

namespace mco {

// One of q and k, cut as RoPE cuts a single tensor. A band is the tiles that hold the same heads of the same
// tokens, one for each chunk of channels. Each core takes an unbroken range of bands.
struct NormRopePart {
  RopeTiling rope;
  RmsNormTiling norm;  // of its cut: width, bands, lanes, the vectors' buffers, and in how many chunks a head
                       // is measured
  uint32_t cores;
};

// The first cores work on q, and the others on k. So a core needs one weight, and sums one gradient.
struct NormRopeTiling {
  NormRopePart parts[2];
  uint32_t float_weights;  // else they have q's dtype
};

}  // namespace mco
