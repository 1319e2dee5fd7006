// Shape rules of the AdamW step, and of the sum of squares that gives it the gradients' norm.
#pragma once

#include "adam_w_tiling.h"
#include "schema.h"

namespace mco {

// The betas come as 1 - beta, which float32 holds far better.
struct AdamWOptions {
  explicit AdamWOptions(const Attrs& attrs)
      : gain1(attrs.Float("one_minus_beta1")),
        gain2(attrs.Float("one_minus_beta2")),
        eps(attrs.Float("eps")),
        max_norm(attrs.Float("max_grad_norm")) {}

  float gain1;
  float gain2;
  float eps;
  float max_norm;  // or 0, for no clipping
};

// The inputs of apply_adam_w: four of one element each, and then four lists. apply_mixed_adam_w has a fifth.
enum AdamWScalar { kSquares, kStepsTaken, kRate, kDecay, kAdamWScalars };
enum AdamWList { kWeights, kGradients, kMoment1, kMoment2, kMasters };

inline size_t IndexOf(AdamWList list, int64_t count, int64_t member = 0) {
  return static_cast<size_t>(kAdamWScalars + list * count + member);
}

inline bool HasMasters(size_t inputs, int64_t count) { return inputs > IndexOf(kMasters, count); }

namespace adam_w_rule {

inline int64_t Count(const Attrs& attrs) {
  const int64_t count = attrs.Int("count");
  if (count <= kLongestList) return count;
  throw ShapeError("a list has " + Text(count) + " tensors, but one launch takes " + Text(kLongestList));
}

inline Shapes StepShapes(const Schema& schema, const Shapes& in, const Attrs& attrs) {
  const int64_t count = Count(attrs);
  const std::vector<Argument> arguments = ArgumentsOf(schema, attrs);
  for (size_t i = 0; i < in.size(); ++i) {
    const std::string name = arguments[i].Name();
    if (arguments[i].input->is_list) {
      RequireShape(name.c_str(), in[i], in[IndexOf(kWeights, count, arguments[i].member)], "like its weight");
    } else if (!in[i].empty()) {
      RequireShape(name.c_str(), in[i], Shape(1, 1), "or no axes");
    }
  }
  return Shapes(1);
}

}  // namespace adam_w_rule

inline Schema SumOfSquaresSchema() {
  return {"sum_of_squares",
          {ListOf("tensors", AnyFloat())},
          {{"count", AttrType::kInt}},
          {{"squares", Only("float32")}},
          [](const Shapes&, const Attrs& attrs) {
            adam_w_rule::Count(attrs);
            return Shapes(1);
          },
          Kernels::kCpuAndAscendC};
}

// `squares` is the sum over all gradients, those of other launches too, and `step` counts the earlier steps.
// A step's last launch has `advance`, and adds one to it. If `squares` is not finite no input is written.
inline Schema ApplyAdamWSchema() {
  return {"apply_adam_w",
          {{"squares", Only("float32")},
           {"step", Only("int32"), Use::kWritten},
           {"rate", Only("float32")},
           {"decay", Only("float32")},
           ListOf("weights", AnyFloat(), Use::kWritten),
           ListOf("gradients", Float32Or("weights")),
           ListOf("moment1", Only("float32"), Use::kWritten),
           ListOf("moment2", Only("float32"), Use::kWritten)},
          {{"count", AttrType::kInt},
           {"one_minus_beta1", AttrType::kFloat},
           {"one_minus_beta2", AttrType::kFloat},
           {"eps", AttrType::kFloat},
           {"max_grad_norm", AttrType::kFloat},
           {"advance", AttrType::kBool}},
          {{"norm", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            return adam_w_rule::StepShapes(ApplyAdamWSchema(), in, attrs);
          },
          Kernels::kCpuAndAscendC};
}

// For 16-bit weights. Each element steps from its float32 master if the weight is the rounding of that, and
// otherwise from the weight, which someone has set. The result goes to both.
inline Schema ApplyMixedAdamWSchema() {
  Schema schema = ApplyAdamWSchema();
  schema.name = "apply_mixed_adam_w";
  schema.inputs.push_back(ListOf("masters", Only("float32"), Use::kWritten));
  schema.output_shapes = [](const Shapes& in, const Attrs& attrs) {
    return adam_w_rule::StepShapes(ApplyMixedAdamWSchema(), in, attrs);
  };
  return schema;
}

}  // namespace mco
