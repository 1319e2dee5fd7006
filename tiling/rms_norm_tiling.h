// What rms_norm_plan.h tells the RMSNorm kernels. Plain C++11.
#pragma once

#include "row_tiling.h"

namespace mco {

struct RmsNormTiling {
  RowTiling cut;
  float eps;
  float inverse_width;  // a kernel cannot convert an integer to a float
  float least_peak;     // a power of two near sqrt(eps)
  uint32_t strip;       // columns of dweight that a core adds up at a time
};

constexpr uint32_t kRmsNormPlanes = 2, kRmsNormGradPlanes = 3;  // work and x, then dy

// Values per row that a gradient kernel keeps in the workspace between its two passes over wide rows.
constexpr uint32_t kRmsNormSaved = 3;

}  // namespace mco
