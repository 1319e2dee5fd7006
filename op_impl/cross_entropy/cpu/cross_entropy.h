// One token's softmax, loss and gradient, for any launcher that has its logits, or a part of them.
#pragma once

#include <cmath>

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"
#include "tiling/softmax_options.h"

namespace mco {

// The logits are not read if the label is ignored, or outside the vocabulary.
struct Token {
  SoftmaxOptions options;
  Element element;
  const void* logits;
  int64_t width;
  int64_t label;
};

// See PartRow, in tiling/cross_entropy_tiling.h.
struct Part {
  double peak;
  double total;
  double at_label;
  double extra;
};

// Of the whole vocabulary. The softmax is exp(z - peak) / total.
struct Softmax {
  float loss;
  float entropy;
  float peak;
  float total;
};

template <Isa>
Part MeasureRow(const Token& token);

// A term whose weight is 0 is left out, as it may be infinite.
inline Softmax Finish(const Part& whole, double smoothing, bool with_entropy) {
  const double log_total = std::log(whole.total);
  double loss = log_total;
  if (smoothing < 1) loss += (1 - smoothing) * (whole.peak - whole.at_label);
  if (smoothing > 0) loss += smoothing * (whole.peak - whole.extra);
  const double entropy = with_entropy ? log_total - whole.extra / whole.total : 0;
  return {float(loss), float(entropy), float(whole.peak), float(whole.total)};
}

// Of a token that has all its logits.
template <Isa isa>
Softmax SoftmaxRow(const Token& token) {
  return Finish(MeasureRow<isa>(token), token.options.smoothing, token.options.FindsEntropy());
}

struct TokenGradient {
  float dloss;
  float dentropy;
};

// `dlogits` has the logits' dtype, and may be the logits themselves. `stream` writes it around the cache.
template <Isa>
void GradientRow(const Token& token, Softmax softmax, TokenGradient given, void* dlogits, bool stream);

}  // namespace mco
