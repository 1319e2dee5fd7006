// The interface between the quantising SwiGLU's launcher and its SIMD body.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"

namespace mco {

struct SwigluQuantArgs {
  int64_t width;
  Element element;
  Element smooth_element;
  const void *gate, *up;
  const void* smooth;  // or null
  int8_t* q;
  float* scale;
};

// `y` is scratch for one row, rounded up to whole vectors.
template <Isa>
void SwigluQuantRows(const SwigluQuantArgs& args, int64_t begin, int64_t end, float* y);

}  // namespace mco
