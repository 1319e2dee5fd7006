// The interface between the launchers of RoPE with its norms and their SIMD body.
#pragma once

#include "op_impl/rope/cpu/rope.h"

namespace mco {

struct NormRopeArgs {
  RopeArgs rope;  // `in` is q and k, and `out` the results, or the gradients of q and k
  float eps;
  const float* weights[2];  // with the offset, padded
  const void* dy[2];        // backward only
};

template <Isa>
void NormRopeBlock(const NormRopeArgs& args, const RopeTokens& tokens);

// `shares` is two padded rows, to which these tokens' shares of the weights' gradients are added.
// `scratch` is two more.
template <Isa>
void NormRopeGradBlock(const NormRopeArgs& args, const RopeTokens& tokens, float* shares, float* scratch);

}  // namespace mco
