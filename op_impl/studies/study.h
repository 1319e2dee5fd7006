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

// Matrices, integer attributes, and no output.
inline Schema ProbeSchema(const char* name, std::initializer_list<const char*> inputs,
                          std::initializer_list<const char*> attrs) {
  Schema schema{name,
                {},
                {},
                {},
                [](const Shapes& in, const Attrs&) {
                  for (const Shape& shape : in)
                    RequireShape("an input", shape, Shape(2, kUnknownLength), "a matrix");
                  return Shapes();
                },
                Kernels::kAscendC};
  for (const char* input : inputs) schema.inputs.push_back({input, AnyFloat()});
  for (const char* attr : attrs) schema.attrs.push_back({attr, AttrType::kInt});
  return schema;
}

}  // namespace mco::studies
