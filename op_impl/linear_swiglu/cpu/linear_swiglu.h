// The interface between the gated projection's launcher and its SIMD body.
#pragma once

#include "op_impl/common/cpu/gemm.h"

namespace mco {

struct LinearSwigluBiases {
  Element element;
  const void* data[2];  // of gate and up, or null
};

// The sums are those of gate and up, with a row for each feature. Leaves y in place of gate's.
template <Isa>
void LinearSwigluActivate(const Sums& sums, const LinearSwigluBiases& biases);

}  // namespace mco
