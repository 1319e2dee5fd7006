// Which keys each query sees, from the causal flag, the window and the segments.
#pragma once

#include <vector>

#include "op_impl/attention/cpu/attention.h"

namespace mco::attention {

struct MaskRule {
  int64_t queries;
  int64_t keys;
  bool causal;
  int64_t window;  // or 0
};

// For one sequence. It takes memory for each token, not for each pair.
struct Mask {
  // `segments` has an id for each key, or is null.
  template <class Id>
  Mask(const MaskRule& rule, const Id* segments);

  std::vector<Sight> sights;
  std::vector<int32_t> key_ids;  // numbered from 0, in whole blocks
};

}  // namespace mco::attention
