// The whole tiling data of linear_swiglu. It is apart from the plan because it needs a header of CANN's.
#pragma once

#include <cstdint>

#include "kernel_tiling/kernel_tiling.h"
#include "linear_swiglu_tiling.h"

namespace mco {

struct LinearSwigluData {
  LinearSwigluTiling plan;
  TCubeTiling cube;  // of one tile's product, whose result has rows `plan.pitch` apart
};

}  // namespace mco
