// The interface between the gated projection's launcher and its SIMD body.
//
// The product is written here, not left to a BLAS, because a BLAS repacks the weights on every call and
// needs float32 copies of 16-bit ones. This one packs only x, and reads the weights as they lie.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"
#include "tiling/linear_swiglu_shape.h"

namespace mco {

// A panel is kPanelTokens x kPanelFeatures of gate and of up. It is summed over the hidden axis in steps
// of kPanelDepth, sized so that the sums and one step of packed x fit the second-level cache.
constexpr int64_t kPanelTokens = 256;
constexpr int64_t kPanelFeatures = 192;
constexpr int64_t kPanelDepth = 512;
constexpr int64_t kTokenStep = 64;  // a multiple of every instruction set's tile

// Up to this many tokens, reading the weights is all the cost, and plain dot products waste no lanes.
constexpr int64_t kFewTokens = 8;

struct LinearSwigluArgs {
  LinearSwigluProblem problem;
  Element element;
  const void* x;
  const void* weights[2];  // gate, up
  const void* biases[2];   // or null
  void* y;
};

// Features [begin, end) of y, for at most kFewTokens rows.
template <Isa>
void LinearSwigluDots(const LinearSwigluArgs& args, int64_t begin, int64_t end);

// Packs kTokenStep rows of x from row `first` into kTokenStep * hidden floats. Rows past the end are zero.
template <Isa>
void LinearSwigluPack(const LinearSwigluArgs& args, int64_t first, float* packed);

// One panel of y, from packed rows. `sums` is scratch for 2 * kPanelFeatures * kPanelTokens floats.
template <Isa>
void LinearSwigluPanel(const LinearSwigluArgs& args, int64_t first_token, int64_t tokens,
                       int64_t first_feature, int64_t features, const float* packed, float* sums);

}  // namespace mco
