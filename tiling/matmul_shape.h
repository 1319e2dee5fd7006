// Shape rule of the plain matrix product, a b, where either operand may be stored as its transpose.
#pragma once

#include "schema.h"

namespace mco {

inline Schema MatmulSchema() {
  return {"matmul",
          {{"a", AnyFloat()}, {"b", Like("a")}},
          {{"a_transposed", AttrType::kBool}, {"b_transposed", AttrType::kBool}},
          {{"y", Like("a")}},
          [](const Shapes& in, const Attrs& attrs) {
            const Shape any(2, kUnknownLength);
            RequireShape("a", in[0], any, "a matrix");
            const Shape a = HasRank(in[0]) ? in[0] : any;
            const size_t rows = attrs.Flag("a_transposed") ? 1 : 0,
                         columns = attrs.Flag("b_transposed") ? 0 : 1;
            Shape b = any;
            b[1 - columns] = a[1 - rows];
            RequireShape("b", in[1], b, "to match a");
            return Shapes(1, Shape{a[rows], HasRank(in[1]) ? in[1][columns] : kUnknownLength});
          },
          Kernels::kCpu};
}

}  // namespace mco
