// Shape rules of SwiGLU and its gradient, in their three input forms.
#pragma once

#include "schema.h"

namespace mco {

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

}  // namespace mco
