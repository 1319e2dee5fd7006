// Shape rules of the matrix products. The second operand may have another dtype than the first and the
// result.
#pragma once

#include "schema.h"

namespace mco {

// The stored rows of a may lie along several axes, as tokens do; so may b's, in the product that sums over
// them.
inline Shape MatmulShape(const Shape& a, const Shape& b, bool a_transposed, bool b_transposed) {
  RequireRows("a", a);
  RequireRows("b", b);
  if (a_transposed && !b_transposed) {
    RequireShape("b", b, WithLastAxis(a, kUnknownLength), "as many rows as a");
    return Shape{LastAxis(a), LastAxis(b)};
  }
  Shape needed(2, kUnknownLength);
  if (a_transposed) RequireShape("a", a, needed, "a matrix");
  needed[b_transposed ? 1 : 0] = a_transposed && HasRank(a) ? a[0] : LastAxis(a);
  RequireShape("b", b, needed, "to match a");
  const int64_t columns = HasRank(b) ? b[b_transposed ? 0 : 1] : kUnknownLength;
  return a_transposed ? Shape{LastAxis(a), columns} : WithLastAxis(a, columns);
}

// a b, where either operand may be stored as its transpose.
inline Schema MatmulSchema() {
  return {"matmul",
          {{"a", AnyFloat()}, {"b", AnyFloat()}},
          {{"a_transposed", AttrType::kBool}, {"b_transposed", AttrType::kBool}},
          {{"y", Like("a")}},
          [](const Shapes& in, const Attrs& attrs) {
            return Shapes(1,
                          MatmulShape(in[0], in[1], attrs.Flag("a_transposed"), attrs.Flag("b_transposed")));
          },
          Kernels::kCpu};
}

// addend + scale * x weight^T + bias. An absent bias or addend is a placeholder of x's dtype.
inline Schema LinearSchema() {
  return {"linear",
          {{"x", AnyFloat()}, {"weight", AnyFloat()}, {"bias", Float32Or("x")}, {"addend", Like("x")}},
          {{"scale", AttrType::kFloat}, {"has_bias", AttrType::kBool}, {"has_addend", AttrType::kBool}},
          {{"y", Like("x")}},
          [](const Shapes& in, const Attrs& attrs) {
            RequireRows("x", in[0]);
            RequireShape("weight", in[1], Shape{kUnknownLength, LastAxis(in[0])}, "to match x");
            const Shape y = MatmulShape(in[0], in[1], false, true);
            if (attrs.Flag("has_bias"))
              RequireShape("bias", in[2], Shape(1, LastAxis(y)), "one per row of weight");
            if (attrs.Flag("has_addend")) RequireShape("addend", in[3], y, "like the result");
            return Shapes(1, y);
          },
          Kernels::kCpu};
}

}  // namespace mco
