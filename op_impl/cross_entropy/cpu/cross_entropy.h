// One token's loss and gradient, for any launcher that has its logits.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"
#include "tiling/cross_entropy_shape.h"

namespace mco {

// The logits are not read if the label is ignored, or outside the vocabulary.
struct Token {
  LossOptions options;
  Element element;
  const void* logits;
  int64_t vocabulary;
  int64_t label;
};

// The softmax is exp(logit - peak) / total.
struct Softmax {
  float peak;
  float total;
};

struct TokenLoss {
  float loss;
  Softmax softmax;
};

template <Isa>
TokenLoss CrossEntropyRow(const Token& token);

// `dlogits` has the logits' dtype, and may be the logits themselves. `stream` writes it around the cache.
template <Isa>
void CrossEntropyGradRow(const Token& token, Softmax softmax, float dloss, void* dlogits, bool stream);

}  // namespace mco
