// The interface between RoPE's launcher and its SIMD body.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"
#include "tiling/rope_shape.h"

namespace mco {

// Tokens are rotated in blocks of up to this many, whose table rows stay in the first-level cache.
constexpr int64_t kRopeBlock = 16;

// The floats that hold a token's factors for `channels` channels, in whole steps of any instruction set.
constexpr int64_t PaddedFactors(int64_t channels) { return (2 * channels + 63) / 64 * 64; }

constexpr int64_t FactorsOfToken(int64_t rotary_dim) { return 2 * PaddedFactors(rotary_dim / 2); }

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

struct RopeTokens {
  int64_t first;  // counted in (outer, inner) order
  int64_t count;
  const int64_t* rows;  // each token's row of the tables; a negative one makes its output NaN
  float* factors;       // scratch for FactorsOfToken floats a token
};

// Rotates every head of the tokens. It leaves their factors in the order of the heads' dtype.
template <Isa>
void RopeBlock(const RopeArgs& args, const RopeTokens& tokens);

}  // namespace mco
