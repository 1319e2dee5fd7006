// Shape rules of RoPE. Inputs are one or two rotated tensors, then cos, sin and positions.
//
// RoPE is linear in x, so its gradient is the same operator with `backward` set:
//   forward   y_a = x_a cos_a - x_b sin_a    y_b = x_b cos_b + x_a sin_b    for each pair (a, b)
//   backward  y_a = x_a cos_a + x_b sin_b    y_b = x_b cos_b - x_a sin_a
//
// The `extended` operators have two more attributes. With `tail` the last channels of a head turn, not the
// first. `inverse` negates sin.
#pragma once

#include "head_layouts.h"

namespace mco {

struct RopeAttrs {
  explicit RopeAttrs(const Attrs& attrs)
      : layout(LayoutOf(attrs.Int("layout"))),
        interleaved(attrs.Flag("interleaved")),
        lookup(attrs.Flag("lookup")),
        backward(attrs.Flag("backward")) {}
  HeadLayout layout;
  bool interleaved;
  bool lookup;  // positions is a real input
  bool backward;
};

// Every layout is one of two memory orders over tokens (outer, inner):
//   [outer, inner, heads, head_dim]   BSHD, SBHD, and THD with outer = 1
//   [outer, heads, inner, head_dim]   BHSD, where heads_outside is set
// A token's index is outer * index_outer_stride + inner * index_inner_stride. That is its row of
// the tables, or with `lookup` its element of positions, which holds the row.
struct RopeProblem {
  int64_t outer;
  int64_t inner;
  int64_t heads[2];  // of q and k; 0 for the second when there is one tensor
  int64_t head_dim;
  int64_t rotary_dim;
  int64_t table_rows;
  int64_t index_outer_stride;
  int64_t index_inner_stride;
  bool heads_outside;
  bool interleaved;
  bool lookup;
  bool backward;
  bool tail;
  bool inverse;
};

namespace rope_rule {

inline Shapes PositionForms(const Shape& x, const Axes& axes) {
  const int64_t seq = x[axes.seq];
  if (axes.batch < 0) return Shapes(1, Shape(1, seq));
  return Shapes{Shape(1, seq), Shape{1, seq}, Shape{x[axes.batch], seq}};
}

inline Shapes TableForms(const Shape& x, const Axes& axes, int64_t rotary_dim) {
  Shapes forms = PositionForms(x, axes);
  for (Shape& form : forms) form.push_back(rotary_dim);
  Shape like_x = WithLastAxis(x, rotary_dim);
  like_x[axes.head] = 1;
  forms.push_back(like_x);
  if (axes.batch >= 0) like_x[axes.batch] = 1;
  forms.push_back(like_x);
  return forms;
}

inline Shapes OutputShapes(const Shapes& in, const Attrs& values) {
  const RopeAttrs attrs(values);
  const Axes axes = AxesOf(attrs.layout);
  const size_t tensors = in.size() - 3;
  const Shape x = Ranked(tensors == 1 ? "x" : "q", in[0], axes);
  if (tensors == 2) {
    Shape like_q = x;
    like_q[axes.head] = Ranked("k", in[1], axes)[axes.head];
    RequireShape("k", in[1], like_q, "like q but for the head count");
  }

  const Shape& cos = in[tensors];
  RequireRows("cos", cos);
  RequireShape("sin", in[tensors + 1], cos, "like cos");
  const int64_t rotary_dim = LastAxis(cos), head_dim = x.back();
  if (rotary_dim != kUnknownLength) {
    const bool fits =
        head_dim == kUnknownLength || rotary_dim == head_dim || (0 < rotary_dim && rotary_dim < head_dim);
    if (rotary_dim % 2 != 0 || !fits) {
      RefuseShape("cos", cos, "an even last axis from 2 up to the head size, " + Text(head_dim));
    }
  }
  if (attrs.lookup) {
    if (HasRank(cos) && cos.size() != 2) RefuseShape("cos", cos, "two axes, [P, R], when positions is given");
    RequireOneOf("positions", in[tensors + 2], PositionForms(x, axes), "");
  } else {
    RequireOneOf("cos", cos, TableForms(x, axes, rotary_dim),
                 "; pass positions to look rows up in a table of another length");
  }
  return Shapes(in.begin(), in.begin() + tensors);
}

inline std::vector<AttrSpec> AttrSpecs() {
  return {{"layout", AttrType::kInt},
          {"interleaved", AttrType::kBool},
          {"lookup", AttrType::kBool},
          {"backward", AttrType::kBool}};
}

inline Schema Extended(Schema schema, const char* name) {
  schema.name = name;
  schema.attrs.push_back({"tail", AttrType::kBool});
  schema.attrs.push_back({"inverse", AttrType::kBool});
  return schema;
}

}  // namespace rope_rule

// For fully known shapes that passed the rule.
inline RopeProblem DescribeRope(const Shapes& in, const Attrs& values) {
  const RopeAttrs attrs(values);
  const Axes axes = AxesOf(attrs.layout);
  const size_t tensors = in.size() - 3;
  const Shape &x = in[0], &cos = in[tensors];
  const int64_t batch = axes.batch < 0 ? 1 : x[axes.batch], seq = x[axes.seq];

  const int64_t indices = attrs.lookup ? ElementCount(in.back()) : RowCount(cos);
  const bool per_batch = indices != seq;
  const bool seq_first = attrs.layout == HeadLayout::kSBHD;
  const bool indices_seq_first = seq_first && per_batch && cos.size() == 4;
  const int64_t batch_stride = !per_batch ? 0 : indices_seq_first ? 1 : seq;
  const int64_t seq_stride = indices_seq_first ? batch : 1;

  RopeProblem problem;
  problem.outer = seq_first ? seq : batch;
  problem.inner = seq_first ? batch : seq;
  problem.heads[0] = x[axes.head];
  problem.heads[1] = tensors == 2 ? in[1][axes.head] : 0;
  problem.head_dim = x.back();
  problem.rotary_dim = cos.back();
  problem.table_rows = RowCount(cos);
  problem.index_outer_stride = seq_first ? seq_stride : batch_stride;
  problem.index_inner_stride = seq_first ? batch_stride : seq_stride;
  problem.heads_outside = attrs.layout == HeadLayout::kBHSD;
  problem.interleaved = attrs.interleaved;
  problem.lookup = attrs.lookup;
  problem.backward = attrs.backward;
  problem.tail = problem.inverse = false;
  return problem;
}

inline RopeProblem DescribeExtendedRope(const Shapes& in, const Attrs& attrs) {
  RopeProblem problem = DescribeRope(in, attrs);
  problem.tail = attrs.Flag("tail");
  problem.inverse = attrs.Flag("inverse");
  return problem;
}

inline Schema RopeSchema() {
  return {"rope",
          {{"x", AnyFloat()}, {"cos", Float32Or("x")}, {"sin", Like("cos")}, {"positions", AnyIndex()}},
          rope_rule::AttrSpecs(),
          {{"y", Like("x")}},
          rope_rule::OutputShapes,
          Kernels::kCpuAndAscendC};
}

inline Schema RopeQkSchema() {
  return {"rope_qk",
          {{"q", AnyFloat()},
           {"k", Like("q")},
           {"cos", Float32Or("q")},
           {"sin", Like("cos")},
           {"positions", AnyIndex()}},
          rope_rule::AttrSpecs(),
          {{"q_out", Like("q")}, {"k_out", Like("q")}},
          rope_rule::OutputShapes,
          Kernels::kCpuAndAscendC};
}

inline Schema RopeExtendedSchema() { return rope_rule::Extended(RopeSchema(), "rope_extended"); }
inline Schema RopeQkExtendedSchema() { return rope_rule::Extended(RopeQkSchema(), "rope_qk_extended"); }

}  // namespace mco
