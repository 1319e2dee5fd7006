// Shape rules of RMSNorm, with and without the residual sum, and of their gradients.
//
// The gradients recompute the row's scale from the forward inputs. The residual forms normalise
// the float32 sum x + residual, not its rounded copy, so that results are rounded once.
#pragma once

#include "schema.h"

namespace mco {
namespace rms_norm_rule {

// Every input but the last, the weight, is an activation like in[x].
inline void CheckShapes(const Shapes& in, const Attrs& attrs, const std::vector<Param>& inputs, size_t x) {
  RequireRows("x", in[x]);
  for (size_t i = 0; i + 1 < in.size(); ++i) RequireShape(inputs[i].name, in[i], in[x], "like x");
  RequireShape("weight", in.back(), Shape(1, LastAxis(in[x])), "the last axis of x");
  const float eps = attrs.Float("eps");
  if (!(eps >= 0 && eps <= 3e38)) {
    throw ShapeError("eps is " + std::to_string(eps) + ", but needs to be finite and not negative");
  }
}

}  // namespace rms_norm_rule

inline Schema RmsNormSchema() {
  return {"rms_norm",
          {{"x", AnyFloat()}, {"weight", Float32Or("x")}},
          {{"eps", AttrType::kFloat}},
          {{"y", Like("x")}},
          [](const Shapes& in, const Attrs& attrs) {
            rms_norm_rule::CheckShapes(in, attrs, RmsNormSchema().inputs, 0);
            return Shapes{in[0]};
          },
          Kernels::kCpuAndAscendC};
}

inline Schema RmsNormGradSchema() {
  return {"rms_norm_grad",
          {{"dy", Like("x")}, {"x", AnyFloat()}, {"weight", Float32Or("x")}},
          {{"eps", AttrType::kFloat}},
          {{"dx", Like("x")}, {"dweight", Like("weight")}},
          [](const Shapes& in, const Attrs& attrs) {
            rms_norm_rule::CheckShapes(in, attrs, RmsNormGradSchema().inputs, 1);
            return Shapes{in[1], in[2]};
          },
          Kernels::kCpuAndAscendC};
}

inline Schema AddRmsNormSchema() {
  return {"add_rms_norm",
          {{"x", AnyFloat()}, {"residual", Like("x")}, {"weight", Float32Or("x")}},
          {{"eps", AttrType::kFloat}},
          {{"y", Like("x")}, {"sum", Like("x")}},
          [](const Shapes& in, const Attrs& attrs) {
            rms_norm_rule::CheckShapes(in, attrs, AddRmsNormSchema().inputs, 0);
            return Shapes(2, in[0]);
          },
          Kernels::kCpuAndAscendC};
}

// dx includes dsum, and is the gradient of both x and residual.
inline Schema AddRmsNormGradSchema() {
  return {"add_rms_norm_grad",
          {{"dy", Like("x")},
           {"dsum", Like("x")},
           {"x", AnyFloat()},
           {"residual", Like("x")},
           {"weight", Float32Or("x")}},
          {{"eps", AttrType::kFloat}},
          {{"dx", Like("x")}, {"dweight", Like("weight")}},
          [](const Shapes& in, const Attrs& attrs) {
            rms_norm_rule::CheckShapes(in, attrs, AddRmsNormGradSchema().inputs, 2);
            return Shapes{in[2], in[4]};
          },
          Kernels::kCpuAndAscendC};
}

}  // namespace mco
