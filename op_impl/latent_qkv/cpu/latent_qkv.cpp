#include "op_impl/latent_qkv/cpu/latent_qkv.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/rope/cpu/token_blocks.h"
#include "tiling/latent_qkv_shape.h"

namespace mco {
namespace {

template <bool kBackward>
void Run(const Launch& launch) {
  const LatentProblem latent = DescribeLatent(launch.shapes, launch.attrs, kBackward);
  const RopeProblem& p = latent.q;
  const int64_t tokens = p.outer * p.inner;
  const int64_t token_bytes =
      (p.heads[0] * (3 * p.head_dim + latent.plain + 2 * latent.values) + p.rotary_dim) *
      ElementBytes(launch.dtypes[0]);
  const LatentArgs args{{p,
                         ElementOf(launch.dtypes[0]),
                         ElementOf(launch.dtypes[3]),
                         tokens * token_bytes >= kStreamingBytes,
                         launch.inputs[3],
                         launch.inputs[4],
                         {launch.inputs[0], launch.inputs[0]},
                         {launch.outputs[0], launch.outputs[0]}},
                        latent.values,
                        {launch.inputs[1], launch.inputs[2]},
                        {launch.outputs[1], launch.outputs[2]}};

  ParallelRanges(tokens, token_bytes, p.heads_outside ? kRopeBlock : 1,
                 [&](auto isa, int64_t begin, int64_t end) {
                   const Scratch scratch(std::min(kRopeBlock, end - begin) * p.rotary_dim);
                   ForTokenBlocks(launch, p, begin, end, [&](const RopeTokens& block) {
                     RopeBlock<isa>(args.q, block);
                     LatentBlock<isa>(args, block, scratch.data());
                   });
                 });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(LatentQkv, 3, mco::Run<false>)
MCO_OPERATOR(LatentQkvGrad, 3, mco::Run<true>)
