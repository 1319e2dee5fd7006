// Shape rules of the cross-entropy loss of x weight^T.
#pragma once

#include "softmax_options.h"

namespace mco {
namespace linear_loss_rule {

// Checks x, weight and labels, which start at in[first]. Returns the shape of the tokens.
inline Shape Check(const Shapes& in, size_t first, const SoftmaxOptions& options) {
  const Shape tokens = TokenShape("x", in[first], in[first + 2], options), &weight = in[first + 1];
  const int64_t vocabulary = HasRank(weight) && weight.size() == 2 ? weight[0] : kUnknownLength;
  RequireShape("weight", weight, Shape{vocabulary, LastAxis(in[first])}, "that is [V, last axis of x]");
  return tokens;
}

// With `frozen`, the weight's gradient is not computed, and its output is a placeholder.
inline std::vector<AttrSpec> GradientAttrs() {
  std::vector<AttrSpec> attrs = LossAttrs();
  attrs.push_back({"frozen", AttrType::kBool});
  return attrs;
}

inline Shape WeightGradientShape(const Shape& weight, const Attrs& attrs) {
  return attrs.Flag("frozen") ? Shape(1, 1) : weight;
}

}  // namespace linear_loss_rule

// Each token's loss.
inline Schema LinearCrossEntropySchema() {
  return {"linear_cross_entropy",
          {{"x", AnyFloat()}, {"weight", AnyFloat()}, {"labels", AnyIndex()}},
          LossAttrs(),
          {{"loss", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            return Shapes(1, linear_loss_rule::Check(in, 0, LossOptions(attrs)));
          },
          Kernels::kCpu};
}

// It computes the logits again.
inline Schema LinearCrossEntropyGradSchema() {
  return {"linear_cross_entropy_grad",
          {{"dloss", Only("float32")}, {"x", AnyFloat()}, {"weight", AnyFloat()}, {"labels", AnyIndex()}},
          linear_loss_rule::GradientAttrs(),
          {{"dx", Only("float32")}, {"dweight", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            RequireShape("dloss", in[0], linear_loss_rule::Check(in, 1, LossOptions(attrs)), "like labels");
            return Shapes{in[1], linear_loss_rule::WeightGradientShape(in[2], attrs)};
          },
          Kernels::kCpu};
}

// The losses' sum, or their mean, and its gradients, from logits that are computed once.
inline Schema LinearCrossEntropySumSchema() {
  std::vector<AttrSpec> with_mean = linear_loss_rule::GradientAttrs();
  with_mean.push_back({"mean", AttrType::kBool});
  return {"linear_cross_entropy_sum",
          {{"x", AnyFloat()}, {"weight", AnyFloat()}, {"labels", AnyIndex()}},
          with_mean,
          {{"loss", Only("float32")}, {"dx", Only("float32")}, {"dweight", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            linear_loss_rule::Check(in, 0, LossOptions(attrs));
            return Shapes{Shape(1, 1), in[0], linear_loss_rule::WeightGradientShape(in[1], attrs)};
          },
          Kernels::kCpu};
}

}  // namespace mco
