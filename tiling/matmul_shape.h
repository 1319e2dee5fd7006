// Shape rule of the plain matrix product, a b, where either operand may be stored as its transpose.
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

inline Schema MatmulSchema() {
  return {"matmul",
          {{"a", AnyFloat()}, {"b", Like("a")}},
          {{"a_transposed", AttrType::kBool}, {"b_transposed", AttrType::kBool}},
          {{"y", Like("a")}},
          [](const Shapes& in, const Attrs& attrs) {
            return Shapes(1,
                          MatmulShape(in[0], in[1], attrs.Flag("a_transposed"), attrs.Flag("b_transposed")));
          },
          Kernels::kCpu};
}

}  // namespace mco
