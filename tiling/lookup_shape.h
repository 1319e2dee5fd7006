// Shape rule of the embedding's lookup: the rows of a table that ids name, as float32.
#pragma once

#include "schema.h"

namespace mco {

inline Schema LookupSchema() {
  return {"lookup",
          {{"table", AnyFloat()}, {"ids", AnyIndex()}},
          {},
          {{"y", Only("float32")}},
          [](const Shapes& in, const Attrs&) {
            RequireShape("table", in[0], Shape(2, kUnknownLength), "a matrix");
            Shape y = in[1];
            if (HasRank(y)) y.push_back(LastAxis(in[0]));
            return Shapes(1, y);
          },
          Kernels::kCpu};
}

}  // namespace mco
