// The interface between RoPE's launcher and its SIMD body.
#pragma once

#include "op_impl/cpu/element.h"
#include "op_impl/cpu/settings.h"
#include "tiling/rope_shape.h"

namespace mco {

// Tokens are rotated in blocks of up to this many, whose table rows stay in the first-level cache.
constexpr int64_t kRopeBlock = 16;

struct RopeArgs {
  RopeProblem problem;
  Element element;
  Element table_element;
  bool stream;
  const void* cos;
  const void* sin;
  const void* in[2];
  void* out[2];
};

// Rotates every head of `count` tokens, from number `first` in (outer, inner) order.
// rows[i] is a token's row of the tables; a negative one makes its output NaN.
template <Isa>
void RopeBlock(const RopeArgs& args, int64_t first, int64_t count, const int64_t* rows);

}  // namespace mco
