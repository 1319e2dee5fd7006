// What swiglu_quant_plan.h tells the kernel. Plain C++11.
#pragma once

#include "row_tiling.h"

namespace mco {

struct SwigluQuantTiling {
  RowTiling cut;
  uint32_t smoothed;
  uint32_t kept;  // floats of a whole row of y, if that stays in UB while its chunks arrive; else 0
};

}  // namespace mco
