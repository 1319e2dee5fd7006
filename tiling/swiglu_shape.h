// Schemas of the gated operators and their gradients: SwiGLU and clamped SwiGLU in three input forms, and
// GeGLU.
#pragma once

#include <cmath>
#include <sstream>

#include "schema.h"
#include "swiglu_tiling.h"

namespace mco {

enum class Activation { kSilu, kClamped, kGelu };

enum class SwigluForm {
  kSeparate,     // gate and up are two tensors
  kHalves,       // each row is [gate | up]
  kInterleaved,  // each row is g0, u0, g1, u1, ...
};

// The output is [rows, width]. Only kHalves has more than one row: the others are flat.
struct SwigluProblem {
  SwigluForm form;
  int64_t rows;
  int64_t width;
};

inline SwigluProblem DescribeSwiglu(const Shape& gate) {
  return {SwigluForm::kSeparate, 1, ElementCount(gate)};
}

inline SwigluProblem DescribeSwigluPacked(const Shape& x, const Attrs& attrs) {
  if (attrs.Flag("interleaved")) return {SwigluForm::kInterleaved, 1, ElementCount(x) / 2};
  return {SwigluForm::kHalves, RowCount(x), x.back() / 2};
}

// The inputs are [dy,] gate, up or [dy,] x.
inline SwigluProblem DescribeGated(const Shapes& in, const Attrs& attrs, bool backward) {
  const bool packed = in.size() == (backward ? 2 : 1);
  return packed ? DescribeSwigluPacked(in.back(), attrs) : DescribeSwiglu(in.back());
}

inline Clamping ClampingOf(Activation activation, const Attrs& attrs) {
  if (activation != Activation::kClamped) return Clamping();
  const float alpha = attrs.Float("alpha"), limit = attrs.Float("limit"),
              up_offset = attrs.Float("up_offset");
  const auto require = [](bool fine, const char* name, float value, const char* needs) {
    if (fine) return;
    std::ostringstream message;
    message << name << " is " << value << ", but needs to be " << needs;
    throw ShapeError(message.str());
  };
  require(alpha > 0 && std::isfinite(alpha), "alpha", alpha, "a positive number");
  require(limit >= 1e-30f, "limit", limit, "at least 1e-30, or None");
  require(std::isfinite(up_offset), "up_offset", up_offset, "finite");
  return {alpha, limit, up_offset};
}

inline Shape SwigluShape(const Shape& gate, const Shape& up) {
  RequireShape("up", up, gate, "like gate");
  return gate;
}

inline Shape SwigluPackedShape(const Shape& x) {
  RequireRows("x", x);
  const int64_t packed = LastAxis(x);
  if (packed == kUnknownLength) return x;
  if (packed % 2 != 0) RefuseShape("x", x, "an even last axis, to hold gate and up");
  return WithLastAxis(x, packed / 2);
}

inline Schema SwigluSchema() {
  return {"swiglu",
          {{"gate", AnyFloat()}, {"up", Like("gate")}},
          {},
          {{"y", Like("gate")}},
          [](const Shapes& in, const Attrs&) { return Shapes{SwigluShape(in[0], in[1])}; },
          Kernels::kCpuAndAscendC};
}

inline Schema SwigluGradSchema() {
  return {"swiglu_grad",
          {{"dy", Like("gate")}, {"gate", AnyFloat()}, {"up", Like("gate")}},
          {},
          {{"dgate", Like("gate")}, {"dup", Like("gate")}},
          [](const Shapes& in, const Attrs&) {
            RequireShape("dy", in[0], SwigluShape(in[1], in[2]), "like gate");
            return Shapes{in[1], in[2]};
          },
          Kernels::kCpuAndAscendC};
}

inline Schema SwigluPackedSchema() {
  return {"swiglu_packed",
          {{"x", AnyFloat()}},
          {{"interleaved", AttrType::kBool}},
          {{"y", Like("x")}},
          [](const Shapes& in, const Attrs&) { return Shapes{SwigluPackedShape(in[0])}; },
          Kernels::kCpuAndAscendC};
}

inline Schema SwigluPackedGradSchema() {
  return {"swiglu_packed_grad",
          {{"dy", Like("x")}, {"x", AnyFloat()}},
          {{"interleaved", AttrType::kBool}},
          {{"dx", Like("x")}},
          [](const Shapes& in, const Attrs&) {
            RequireShape("dy", in[0], SwigluPackedShape(in[1]), "half as wide as x");
            return Shapes{in[1]};
          },
          Kernels::kCpuAndAscendC};
}

inline Schema Renamed(Schema schema, const char* name) {
  schema.name = name;
  return schema;
}

template <Schema (*kPlain)()>
Schema Clamped(const char* name) {
  Schema schema = Renamed(kPlain(), name);
  for (const char* attr : {"alpha", "limit", "up_offset"}) schema.attrs.push_back({attr, AttrType::kFloat});
  schema.output_shapes = [](const Shapes& in, const Attrs& attrs) {
    ClampingOf(Activation::kClamped, attrs);
    return kPlain().output_shapes(in, attrs);
  };
  return schema;
}

inline Schema SwigluClampedSchema() { return Clamped<SwigluSchema>("swiglu_clamped"); }
inline Schema SwigluClampedGradSchema() { return Clamped<SwigluGradSchema>("swiglu_clamped_grad"); }
inline Schema SwigluClampedPackedSchema() { return Clamped<SwigluPackedSchema>("swiglu_clamped_packed"); }
inline Schema SwigluClampedPackedGradSchema() {
  return Clamped<SwigluPackedGradSchema>("swiglu_clamped_packed_grad");
}
inline Schema GegluSchema() { return Renamed(SwigluSchema(), "geglu"); }
inline Schema GegluGradSchema() { return Renamed(SwigluGradSchema(), "geglu_grad"); }

}  // namespace mco
