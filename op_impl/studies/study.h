// Studies are kernels that exist only in the emulator's library, for the timing model to run.
#pragma once

#include "op_impl/emulator/launch.h"

namespace mco::studies {

// Inputs of one shape, the first of them x, and an output like them.
inline Schema ElementwiseSchema(const char* name, std::vector<Param> inputs,
                                std::vector<AttrSpec> attrs = {}) {
  return {name,
          std::move(inputs),
          std::move(attrs),
          {{"z", Like("x")}},
          [](const Shapes& in, const Attrs&) {
            RequireShape("y", in.back(), in[0], "like x");
            return Shapes{in[0]};
          },
          Kernels::kAscendC};
}

}  // namespace mco::studies
