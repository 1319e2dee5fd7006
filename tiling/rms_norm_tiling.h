// What rms_norm_plan.h tells the RMSNorm kernels. Plain C++11.
#pragma once

#include "row_tiling.h"

namespace mco {

struct RmsNormTiling {
  RowTiling cut;
  float eps;
  float offset;         // added to the weight
  float inverse_width;  // a kernel cannot convert an integer to a float
  float least_peak;     // a power of two near sqrt(eps)
  uint32_t strip;       // columns of dweight that a core adds up at a time
};

// Rows of a tile: as many as one instruction repeats, in whole blocks of values.
constexpr uint32_t kRmsNormTileRows = kMostRepeats / kBlockFloats * kBlockFloats;

constexpr uint32_t kRmsNormPlanes = 2, kRmsNormGradPlanes = 3;  // work and x, then dy

// Values per row that a gradient kernel keeps in the workspace between its two passes over wide rows.
constexpr uint32_t kRmsNormSaved = 3;

// Bands whose shares of dweight a core adds up in UB, before it adds their sum to the workspace.
constexpr int64_t kRmsNormRun = 32;

}  // namespace mco
