#pragma once

#include "common.h"
#include "lead_tiling.h"

namespace mco {

// A core's tiles end where the next core's begin. The first cores take those that are left over, and a lead.
template <class Tiling>
__aicore__ inline int64_t FirstTile(const Tiling& t, int64_t core) {
  const int64_t cores = AscendC::GetBlockNum();
  return t.tiles / cores * core + Lesser(core, t.tiles % cores) +
         t.lead * core * (cores - core) / (kLeadUnit * cores);
}

}  // namespace mco
