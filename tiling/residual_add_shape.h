// Shape rule of a + b, without broadcasting.
#pragma once

#include "schema.h"

namespace mco {

inline Schema ResidualAddSchema() {
  return {"residual_add",
          {{"a", AnyFloat()}, {"b", Like("a")}},
          {},
          {{"y", Like("a")}},
          [](const Shapes& in, const Attrs&) {
            RequireShape("b", in[1], in[0], "like a");
            return Shapes(1, in[0]);
          },
          Kernels::kCpu};
}

}  // namespace mco
