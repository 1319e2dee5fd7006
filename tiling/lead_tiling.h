// Cores start one after another. So that they end together, a tiling may give the first a `lead`: it takes
// lead / kLeadUnit tiles more than its share, the last as many fewer, and the others in proportion.
#pragma once

#include <cstdint>

namespace mco {

constexpr int64_t kLeadUnit = 64;

}  // namespace mco
