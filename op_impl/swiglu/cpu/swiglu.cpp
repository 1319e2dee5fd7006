#include "op_impl/swiglu/cpu/swiglu.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"

namespace mco {
namespace {

// Each row of packed halves starts and ends with a partial cache line.
constexpr int64_t kShortestStreamedRow = 1024;

// The four operators differ only in which tensors they have: [dy,] gate, up or [dy,] x.
template <bool kPacked, bool kBackward>
void Run(const Launch& launch) {
  const size_t first = kBackward ? 1 : 0, last = launch.shapes.size() - 1;
  const Shape& shape = launch.shapes[first];
  const SwigluProblem problem = kPacked ? DescribeSwigluPacked(shape, launch.attrs) : DescribeSwiglu(shape);
  const int64_t count = problem.rows * problem.width;
  const int64_t bytes = (kBackward ? 5 : 3) * ElementBytes(launch.dtypes[0]);
  const SwigluArgs args{problem,
                        ElementOf(launch.dtypes[0]),
                        count * bytes >= kStreamingBytes && problem.width >= kShortestStreamedRow,
                        kBackward ? launch.inputs[0] : nullptr,
                        {launch.inputs[first], launch.inputs[last]},
                        {launch.outputs[0], launch.outputs[launch.output_shapes.size() - 1]}};
  ParallelRanges(count, bytes, kPageElements,
                 [&](auto isa, int64_t begin, int64_t end) { SwigluRange<isa>(args, begin, end); });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(Swiglu, 1, (mco::Run<false, false>))
MCO_OPERATOR(SwigluGrad, 2, (mco::Run<false, true>))
MCO_OPERATOR(SwigluPacked, 1, (mco::Run<true, false>))
MCO_OPERATOR(SwigluPackedGrad, 1, (mco::Run<true, true>))
