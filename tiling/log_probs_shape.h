// Shape rules of the labels' log-probabilities under x weight^T, and of the entropy.
#pragma once

#include "linear_cross_entropy_shape.h"

namespace mco {

// In the forward kernel, `frozen` only tells the gradient that the weight's is unlikely to be asked for.
inline std::vector<AttrSpec> LogProbsAttrs() {
  return {{"ignore_index", AttrType::kInt}, {"temperature", AttrType::kFloat}, {"frozen", AttrType::kBool}};
}

inline SoftmaxOptions LogProbsOptions(const Attrs& attrs) {
  RequireScale("temperature", attrs.Float("temperature"));
  return {attrs.Int("ignore_index"), 0, 0, attrs.Float("temperature"), 0, 0};
}

inline Schema LogProbsSchema() {
  return {"log_probs",
          {{"x", AnyFloat()}, {"weight", AnyFloat()}, {"labels", AnyIndex()}},
          LogProbsAttrs(),
          {{"log_probs", Only("float32")}, {"entropy", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            return Shapes(2, linear_loss_rule::Check(in, 0, LogProbsOptions(attrs)));
          },
          Kernels::kCpu};
}

// It computes the logits again.
inline Schema LogProbsGradSchema() {
  return {"log_probs_grad",
          {{"dlog_probs", Only("float32")},
           {"dentropy", Only("float32")},
           {"x", AnyFloat()},
           {"weight", AnyFloat()},
           {"labels", AnyIndex()}},
          LogProbsAttrs(),
          {{"dx", Only("float32")}, {"dweight", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            const Shape tokens = linear_loss_rule::Check(in, 2, LogProbsOptions(attrs));
            RequireShape("dlog_probs", in[0], tokens, "like labels");
            RequireShape("dentropy", in[1], tokens, "like labels");
            return Shapes{in[2], linear_loss_rule::WeightGradientShape(in[3], attrs)};
          },
          Kernels::kCpu};
}

}  // namespace mco
