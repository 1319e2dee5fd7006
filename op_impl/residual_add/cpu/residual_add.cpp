#include "op_impl/residual_add/cpu/residual_add.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "tiling/residual_add_shape.h"

namespace mco {
namespace {

void Run(const Launch& launch) {
  const ResidualAddArgs args{ElementOf(launch.dtypes[0]), launch.inputs[0], launch.inputs[1],
                             launch.outputs[0]};
  ParallelRanges(ElementCount(launch.shapes[0]), 3 * ElementBytes(launch.dtypes[0]), kPageElements,
                 [&](auto isa, int64_t begin, int64_t end) { ResidualAddRange<isa>(args, begin, end); });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(ResidualAdd, 1, mco::Run)
