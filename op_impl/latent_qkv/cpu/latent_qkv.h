// The interface between latent_qkv's launcher and its SIMD body.
#pragma once

#include "op_impl/rope/cpu/rope.h"

namespace mco {

struct LatentArgs {
  RopeArgs q;
  int64_t values;  // channels in a head of v
  // Forward kv and k_rope, then k and v. Backward the gradients of k and v, then those of kv and k_rope.
  const void* in[2];
  void* out[2];
};

// All but q, after RopeBlock has turned that and left its factors. `scratch` is rotary_dim floats a token.
template <Isa>
void LatentBlock(const LatentArgs& args, const RopeTokens& tokens, float* scratch);

}  // namespace mco
