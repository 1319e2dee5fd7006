// Studies are kernels that exist only in the emulator's library, for the timing model to run.
#pragma once

#include "op_impl/emulator/launch.h"

namespace mco::studies {

// Inputs of one shape and one float dtype, and an output like them.
inline Schema ElementwiseSchema(const char* name, std::vector<const char*> inputs,
                                std::vector<AttrSpec> attrs = {}) {
  return {name,
          std::move(inputs),
          std::move(attrs),
          {"z"},
          [](const Shapes& in, const Attrs&) {
            RequireShape("y", in.back(), in[0], "like x");
            return Shapes{in[0]};
          },
          [](const DTypes& in) {
            RequireFloat("x", in[0]);
            RequireDType("y", in.back(), "x", in[0]);
            return DTypes{in[0]};
          }};
}

}  // namespace mco::studies
