// The benchmark's speed limit: a pass that moves a kernel's bytes and computes next to nothing.
#pragma once

#include <cstdint>

#include "op_impl/common/cpu/settings.h"

namespace mco {

struct StreamArgs {
  int reads;
  int writes;
  const float* const* in;
  float* const* out;
  bool stream;
};

// Sets elements [begin, end) of each output to the sum of the inputs.
template <Isa>
void StreamRange(const StreamArgs& args, int64_t begin, int64_t end);

}  // namespace mco
