// The interface between AdamW's launchers and their SIMD bodies.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"

namespace mco {

// With g = clip * gradient:
//   m = m - gain1 m + gain1 g      v = v - gain2 v + gain2 g^2
//   w = w - (shrink w + stride m / (sqrt(v) root_correction + eps))
struct AdamWArgs {
  Element element;
  Element gradient_element;
  float clip, gain1, gain2, shrink, stride, root_correction, eps;
};

struct AdamWTensors {
  void* weight;
  const void* gradient;
  float *moment1, *moment2;
  float* master;  // or null; see ApplyMixedAdamWSchema
};

template <Isa>
void AdamWRange(const AdamWArgs& args, const AdamWTensors& tensors, int64_t begin, int64_t end);

template <Isa>
double SumOfSquaresRange(Element element, const void* x, int64_t begin, int64_t end);

}  // namespace mco
