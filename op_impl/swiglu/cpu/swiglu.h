// The interface between SwiGLU's launcher and its SIMD body.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"
#include "tiling/swiglu_shape.h"

namespace mco {

struct SwigluArgs {
  SwigluProblem problem;
  Activation activation;
  Clamping clamping;
  Element element;
  bool stream;
  const void* dy;  // null in the forward pass
  // Gate and up; in the packed forms both are x.
  const void* in[2];
  // y twice, or the gradients of `in`.
  void* out[2];
};

// Computes elements [begin, end) of y, or their gradients.
template <Isa>
void SwigluRange(const SwigluArgs& args, int64_t begin, int64_t end);

}  // namespace mco
