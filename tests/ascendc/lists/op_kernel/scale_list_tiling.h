#pragma once

#include "ascendc/host_api/tiling/template_argument.h"

struct ScaleListTiling {
  int32_t factor;
  uint32_t chip_cores;
};
