// Shape rules of RMSNorm, with and without the residual sum, and of their gradients.
//
// The gradients recompute the row's scale from the forward inputs. The residual forms normalise
// the float32 sum x + residual, not its rounded copy, so that results are rounded once.
#pragma once

#include "schema.h"

namespace mco {
namespace rms_norm_rule {

// Every input but the last, the weight, is an activation like in[x].
inline void CheckShapes(const Shapes& in, const Attrs& attrs, const std::vector<const char*>& names,
                        size_t x) {
  RequireRows("x", in[x]);
  for (size_t i = 0; i + 1 < in.size(); ++i) RequireShape(names[i], in[i], in[x], "like x");
  RequireShape("weight", in.back(), Shape(1, LastAxis(in[x])), "the last axis of x");
  if (!(attrs[0] >= 0 && attrs[0] <= 3e38)) {
    throw ShapeError("eps is " + std::to_string(attrs[0]) + ", but needs to be finite and not negative");
  }
}

inline void CheckDTypes(const DTypes& in, const std::vector<const char*>& names, size_t x) {
  RequireFloat("x", in[x]);
  for (size_t i = 0; i + 1 < in.size(); ++i) RequireDType(names[i], in[i], "x", in[x]);
  RequireFloat32Or("weight", in.back(), "x", in[x]);
}

}  // namespace rms_norm_rule

inline Schema RmsNormSchema() {
  return {"rms_norm",
          {"x", "weight"},
          {{"eps", AttrType::kFloat}},
          {"y"},
          [](const Shapes& in, const Attrs& attrs) {
            rms_norm_rule::CheckShapes(in, attrs, RmsNormSchema().inputs, 0);
            return Shapes{in[0]};
          },
          [](const DTypes& in) {
            rms_norm_rule::CheckDTypes(in, RmsNormSchema().inputs, 0);
            return DTypes{in[0]};
          }};
}

inline Schema RmsNormGradSchema() {
  return {"rms_norm_grad",
          {"dy", "x", "weight"},
          {{"eps", AttrType::kFloat}},
          {"dx", "dweight"},
          [](const Shapes& in, const Attrs& attrs) {
            rms_norm_rule::CheckShapes(in, attrs, RmsNormGradSchema().inputs, 1);
            return Shapes{in[1], in[2]};
          },
          [](const DTypes& in) {
            rms_norm_rule::CheckDTypes(in, RmsNormGradSchema().inputs, 1);
            return DTypes{in[1], in[2]};
          }};
}

inline Schema AddRmsNormSchema() {
  return {"add_rms_norm",
          {"x", "residual", "weight"},
          {{"eps", AttrType::kFloat}},
          {"y", "sum"},
          [](const Shapes& in, const Attrs& attrs) {
            rms_norm_rule::CheckShapes(in, attrs, AddRmsNormSchema().inputs, 0);
            return Shapes(2, in[0]);
          },
          [](const DTypes& in) {
            rms_norm_rule::CheckDTypes(in, AddRmsNormSchema().inputs, 0);
            return DTypes(2, in[0]);
          }};
}

// dx includes dsum, and is the gradient of both x and residual.
inline Schema AddRmsNormGradSchema() {
  return {"add_rms_norm_grad",
          {"dy", "dsum", "x", "residual", "weight"},
          {{"eps", AttrType::kFloat}},
          {"dx", "dweight"},
          [](const Shapes& in, const Attrs& attrs) {
            rms_norm_rule::CheckShapes(in, attrs, AddRmsNormGradSchema().inputs, 2);
            return Shapes{in[2], in[4]};
          },
          [](const DTypes& in) {
            rms_norm_rule::CheckDTypes(in, AddRmsNormGradSchema().inputs, 2);
            return DTypes{in[2], in[4]};
          }};
}

}  // namespace mco
