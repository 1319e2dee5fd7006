#include "op_impl/swiglu/cpu/swiglu.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"

namespace mco {
namespace {

// Each row of packed halves starts and ends with a partial cache line.
constexpr int64_t kShortestStreamedRow = 1024;

// The operators differ in their activation, and in their tensors: [dy,] gate, up or [dy,] x.
template <Activation kActivation, bool kBackward>
void Run(const Launch& launch) {
  const size_t first = kBackward ? 1 : 0, last = launch.shapes.size() - 1;
  const SwigluProblem problem = DescribeGated(launch.shapes, launch.attrs, kBackward);
  const int64_t count = problem.rows * problem.width;
  const int64_t bytes = (kBackward ? 5 : 3) * ElementBytes(launch.dtypes[0]);
  const SwigluArgs args{problem,
                        kActivation,
                        ClampingOf(kActivation, launch.attrs),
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

MCO_OPERATOR(Swiglu, 1, (mco::Run<mco::Activation::kSilu, false>))
MCO_OPERATOR(SwigluGrad, 2, (mco::Run<mco::Activation::kSilu, true>))
MCO_OPERATOR(SwigluPacked, 1, (mco::Run<mco::Activation::kSilu, false>))
MCO_OPERATOR(SwigluPackedGrad, 1, (mco::Run<mco::Activation::kSilu, true>))
MCO_OPERATOR(SwigluClamped, 1, (mco::Run<mco::Activation::kClamped, false>))
MCO_OPERATOR(SwigluClampedGrad, 2, (mco::Run<mco::Activation::kClamped, true>))
MCO_OPERATOR(SwigluClampedPacked, 1, (mco::Run<mco::Activation::kClamped, false>))
MCO_OPERATOR(SwigluClampedPackedGrad, 1, (mco::Run<mco::Activation::kClamped, true>))
MCO_OPERATOR(Geglu, 1, (mco::Run<mco::Activation::kGelu, false>))
MCO_OPERATOR(GegluGrad, 2, (mco::Run<mco::Activation::kGelu, true>))
