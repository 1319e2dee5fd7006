#include "op_impl/lookup/cpu/lookup.h"

#include <cmath>

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "tiling/lookup_shape.h"

namespace mco {
namespace {

Warning outside;

void Run(const Launch& launch) {
  const int64_t rows = launch.shapes[0][0], width = launch.shapes[0][1];
  const Element element = ElementOf(launch.dtypes[0]);
  const bool long_ids = launch.dtypes[1] == "int64";
  ParallelRanges(ElementCount(launch.shapes[1]), 2 * width * sizeof(float), 1,
                 [&](auto isa, int64_t begin, int64_t end) {
                   for (int64_t i = begin; i < end; ++i) {
                     const int64_t id = long_ids ? static_cast<const int64_t*>(launch.inputs[1])[i]
                                                 : static_cast<const int32_t*>(launch.inputs[1])[i];
                     float* y = static_cast<float*>(launch.outputs[0]) + i * width;
                     if (id >= 0 && id < rows) {
                       WidenRow<isa>(launch.inputs[0], element, id * width, width, y);
                     } else {
                       std::fill_n(y, width, NAN);
                       outside.Print("lookup: the id " + std::to_string(id) + " is outside a table of " +
                                     Text(rows) + " rows, so its row is NaN.");
                     }
                   }
                 });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(Lookup, 1, mco::Run)
