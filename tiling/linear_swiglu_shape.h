// Shape rule of the gated projection, silu(x Wg^T + bg) * (x Wu^T + bu).
#pragma once

#include "schema.h"

namespace mco {

// x is [rows, hidden], each weight [features, hidden], and the output [rows, features].
struct LinearSwigluProblem {
  int64_t rows;
  int64_t hidden;
  int64_t features;
  bool gate_bias;
  bool up_bias;
};

inline LinearSwigluProblem DescribeLinearSwiglu(const Shapes& in, const Attrs& attrs) {
  return {RowCount(in[0]), in[1][1], in[1][0], attrs.Flag("gate_bias"), attrs.Flag("up_bias")};
}

inline Shapes LinearSwigluShapes(const Shapes& in, const Attrs& attrs) {
  RequireRows("x", in[0]);
  const int64_t features = HasRank(in[1]) && in[1].size() == 2 ? in[1][0] : kUnknownLength;
  RequireShape("w_gate", in[1], Shape{features, LastAxis(in[0])}, "that is [F, last axis of x]");
  RequireShape("w_up", in[2], in[1], "like w_gate");
  if (attrs.Flag("gate_bias")) RequireShape("b_gate", in[3], Shape(1, features), "one per row of w_gate");
  if (attrs.Flag("up_bias")) RequireShape("b_up", in[4], Shape(1, features), "one per row of w_up");
  return Shapes{WithLastAxis(in[0], features)};
}

// An absent bias is a placeholder of x's dtype.
inline Schema LinearSwigluSchema() {
  return {"linear_swiglu",
          {{"x", AnyFloat()},
           {"w_gate", Like("x")},
           {"w_up", Like("x")},
           {"b_gate", Like("x")},
           {"b_up", Like("x")}},
          {{"gate_bias", AttrType::kBool}, {"up_bias", AttrType::kBool}},
          {{"y", Like("x")}},
          LinearSwigluShapes,
          Kernels::kCpuAndAscendC};
}

// A float32 x with 16-bit weights, which the cube unit cannot multiply.
inline Schema LinearSwigluMixedSchema() {
  return {"linear_swiglu_mixed",
          {{"x", Only("float32")},
           {"w_gate", AnyFloat()},
           {"w_up", Like("w_gate")},
           {"b_gate", Like("x")},
           {"b_up", Like("x")}},
          {{"gate_bias", AttrType::kBool}, {"up_bias", AttrType::kBool}},
          {{"y", Like("x")}},
          LinearSwigluShapes,
          Kernels::kCpu};
}

}  // namespace mco
