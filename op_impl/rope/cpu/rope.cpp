#include "op_impl/rope/cpu/rope.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/rope/cpu/token_blocks.h"

namespace mco {
namespace {

template <auto kDescribe>
void Run(const Launch& launch) {
  const RopeProblem p = kDescribe(launch.shapes, launch.attrs);
  const size_t tensors = launch.output_shapes.size();
  const int64_t tokens = p.outer * p.inner;
  const int64_t token_bytes = 2 * (p.heads[0] + p.heads[1]) * p.head_dim * ElementBytes(launch.dtypes[0]);
  if (token_bytes == 0) return;
  const RopeArgs args{p,
                      ElementOf(launch.dtypes[0]),
                      ElementOf(launch.dtypes[tensors]),
                      tokens * token_bytes >= kStreamingBytes,
                      launch.inputs[tensors],
                      launch.inputs[tensors + 1],
                      {launch.inputs[0], launch.inputs[tensors - 1]},
                      {launch.outputs[0], launch.outputs[tensors - 1]}};

  ParallelRanges(
      tokens, token_bytes, p.heads_outside ? kRopeBlock : 1, [&](auto isa, int64_t begin, int64_t end) {
        ForTokenBlocks(launch, p, begin, end, [&](const RopeTokens& block) { RopeBlock<isa>(args, block); });
      });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(Rope, 1, mco::Run<mco::DescribeRope>)
MCO_OPERATOR(RopeQk, 2, mco::Run<mco::DescribeRope>)
MCO_OPERATOR(RopeExtended, 1, mco::Run<mco::DescribeExtendedRope>)
MCO_OPERATOR(RopeQkExtended, 2, mco::Run<mco::DescribeExtendedRope>)
