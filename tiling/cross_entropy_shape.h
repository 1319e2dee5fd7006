// Shape rules of the cross-entropy loss.
#pragma once

#include "softmax_options.h"

namespace mco {

// Each token's loss, and its log-sum-exp in two parts, peak + log(total): the largest logit, and the sum of
// exp(logit - peak). One float32 would put the softmax 1e-6 off. Tokens that do not count get 0 and 1.
inline Schema CrossEntropySchema() {
  return {"cross_entropy",
          {{"logits", AnyFloat()}, {"labels", AnyIndex()}},
          LossAttrs(),
          {{"loss", Only("float32")}, {"peak", Only("float32")}, {"total", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            return Shapes(3, TokenShape("logits", in[0], in[1], LossOptions(attrs)));
          },
          Kernels::kCpuAndAscendC};
}

inline Schema CrossEntropyGradSchema() {
  return {"cross_entropy_grad",
          {{"dloss", Only("float32")},
           {"logits", AnyFloat()},
           {"labels", AnyIndex()},
           {"peak", Only("float32")},
           {"total", Only("float32")}},
          LossAttrs(),
          {{"dlogits", Like("logits")}},
          [](const Shapes& in, const Attrs& attrs) {
            const Shape tokens = TokenShape("logits", in[1], in[2], LossOptions(attrs));
            RequireShape("dloss", in[0], tokens, "like labels");
            RequireShape("peak", in[3], tokens, "like labels");
            RequireShape("total", in[4], tokens, "like labels");
            return Shapes{in[1]};
          },
          Kernels::kCpuAndAscendC};
}

}  // namespace mco
