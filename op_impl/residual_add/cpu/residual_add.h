// The interface between the sum's launcher and its SIMD body.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"

namespace mco {

struct ResidualAddArgs {
  Element element;
  const void* a;
  const void* b;
  void* y;
};

template <Isa>
void ResidualAddRange(const ResidualAddArgs& args, int64_t begin, int64_t end);

}  // namespace mco
