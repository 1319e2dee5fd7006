#include "op_impl/swiglu_quant/cpu/swiglu_quant.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/scratch.h"
#include "tiling/swiglu_quant_shape.h"

namespace mco {
namespace {

void Run(const Launch& launch) {
  const SwigluQuantArgs args{launch.shapes[0].back(),
                             ElementOf(launch.dtypes[0]),
                             ElementOf(launch.dtypes[2]),
                             launch.inputs[0],
                             launch.inputs[1],
                             launch.attrs.Flag("smoothed") ? launch.inputs[2] : nullptr,
                             static_cast<int8_t*>(launch.outputs[0]),
                             static_cast<float*>(launch.outputs[1])};
  const int64_t row_bytes = args.width * (2 * ElementBytes(launch.dtypes[0]) + 1);
  ParallelRanges(RowCount(launch.shapes[0]), row_bytes, 1, [&](auto isa, int64_t begin, int64_t end) {
    const Scratch y(WholeCacheLines(args.width));
    SwigluQuantRows<isa>(args, begin, end, y.data());
  });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(SwigluQuant, 2, mco::Run)
