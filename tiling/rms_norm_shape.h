// Shape rules of RMSNorm, with and without the residual sum and the weight's offset, and of their gradients.
//
// The gradients recompute the row's scale from the forward inputs. The residual forms normalise
// the float32 sum x + residual, not its rounded copy, so that results are rounded once.
#pragma once

#include <cmath>

#include "schema.h"

namespace mco {
namespace rms_norm_rule {

inline void CheckEps(const Attrs& attrs) {
  const float eps = attrs.Float("eps");
  if (!(eps >= 0 && eps <= 3e38)) {
    throw ShapeError("eps is " + std::to_string(eps) + ", but needs to be finite and not negative");
  }
}

inline void CheckOffset(const Attrs& attrs) {
  const float offset = attrs.Float("offset");
  if (!std::isfinite(offset))
    throw ShapeError("offset is " + std::to_string(offset) + ", but needs to be finite");
}

// Every input but the last, the weight, is an activation like in[x].
inline void CheckShapes(const Shapes& in, const Attrs& attrs, const std::vector<Param>& inputs, size_t x) {
  RequireRows("x", in[x]);
  for (size_t i = 0; i + 1 < in.size(); ++i) RequireShape(inputs[i].name, in[i], in[x], "like x");
  RequireShape("weight", in.back(), Shape(1, LastAxis(in[x])), "the last axis of x");
  CheckEps(attrs);
}

// The same operator, but that it multiplies by offset + weight.
template <Schema (*kPlain)()>
Schema WithOffset(const char* name) {
  Schema schema = kPlain();
  schema.name = name;
  schema.attrs.push_back({"offset", AttrType::kFloat});
  schema.output_shapes = [](const Shapes& in, const Attrs& attrs) {
    CheckOffset(attrs);
    return kPlain().output_shapes(in, attrs);
  };
  return schema;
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

inline Schema RmsNormOffsetSchema() { return rms_norm_rule::WithOffset<RmsNormSchema>("rms_norm_offset"); }

inline Schema RmsNormOffsetGradSchema() {
  return rms_norm_rule::WithOffset<RmsNormGradSchema>("rms_norm_offset_grad");
}

inline Schema AddRmsNormOffsetSchema() {
  return rms_norm_rule::WithOffset<AddRmsNormSchema>("add_rms_norm_offset");
}

inline Schema AddRmsNormOffsetGradSchema() {
  return rms_norm_rule::WithOffset<AddRmsNormGradSchema>("add_rms_norm_offset_grad");
}

}  // namespace mco
