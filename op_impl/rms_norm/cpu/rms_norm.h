// The interface between RMSNorm's launcher and its SIMD body.
#pragma once

#include <algorithm>

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"

namespace mco {

// Pointers that an operator does not have are null.
struct RmsNormArgs {
  int64_t width;
  float eps;
  Element element;
  Element weight_element;
  bool stream;
  const void *dy, *dsum, *x, *residual;
  const float* factors;  // from RmsNormFactors
  void* out;             // y, or dx
  void* sum;
};

// Rows of factors and of shares are padded to a multiple of this, in the kernel's own order for `element`.
// That of float32 is the order of the weight.
constexpr int64_t kRmsNormPadding = 32;

inline int64_t PaddedWidth(int64_t width) {
  return (width + kRmsNormPadding - 1) / kRmsNormPadding * kRmsNormPadding;
}

// The weight's gradient is summed over fixed groups of rows, then over the groups in order.
// The groups depend on the row count alone, so the sum is the same with any number of threads.
inline int64_t GroupSize(int64_t rows, int64_t least) {
  constexpr int64_t kMaxGroups = 128;
  return std::max(least, (rows + kMaxGroups - 1) / kMaxGroups);
}

// offset + weight, in float32.
template <Isa>
void RmsNormFactors(const RmsNormArgs& args, const void* weight, float offset, float* factors);

template <Isa>
void RmsNormRows(const RmsNormArgs& args, int64_t begin, int64_t end);

// Writes dx, and adds these rows' share of the weight's gradient to `dweight`.
template <Isa>
void RmsNormGradRows(const RmsNormArgs& args, int64_t begin, int64_t end, float* dweight);

// Adds `count` rows of shares, each `stride` floats long, in order, and rounds to the weight's dtype.
template <Isa>
void RmsNormAddShares(const RmsNormArgs& args, const float* shares, int64_t count, int64_t stride,
                      void* dweight);

}  // namespace mco
