#include "op_impl/rms_norm_rope/cpu/rms_norm_rope.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/rms_norm/cpu/rms_norm.h"
#include "op_impl/rope/cpu/token_blocks.h"
#include "tiling/rms_norm_rope_shape.h"

namespace mco {
namespace {

// What both directions read from a launch.
struct Prepared {
  Prepared(const Launch& launch, bool tail)
      : at(launch.shapes), row(PaddedWidth(launch.shapes[0].back())), weights(2 * row) {
    const RopeProblem p = DescribeNormRope(launch.shapes, launch.attrs, tail);
    tokens = p.outer * p.inner;
    token_bytes =
        (at.backward ? 3 : 2) * (p.heads[0] + p.heads[1]) * p.head_dim * ElementBytes(launch.dtypes[0]);
    args = {{p,
             ElementOf(launch.dtypes[0]),
             ElementOf(launch.dtypes[at.cos]),
             tokens * token_bytes >= kStreamingBytes,
             launch.inputs[at.cos],
             launch.inputs[at.cos + 1],
             {launch.inputs[at.q], launch.inputs[at.q + 1]},
             {launch.outputs[0], launch.outputs[1]}},
            launch.attrs.Float("eps"),
            {weights.data(), weights.data() + row},
            {launch.inputs[0], launch.inputs[1]}};

    in_order.width = p.head_dim;
    in_order.element = Element::kFloat;
    in_order.weight_element = ElementOf(launch.dtypes[at.q_weight]);
    WithIsa(CurrentSettings().isa, [&](auto isa) {
      for (int tensor : {0, 1}) {
        RmsNormFactors<isa>(in_order, launch.inputs[at.q_weight + tensor], launch.attrs.Float("offset"),
                            weights.data() + tensor * row);
      }
    });
  }

  const NormRopeInputs at;
  const int64_t row;  // floats that hold a head
  const Scratch weights;
  int64_t tokens, token_bytes;
  NormRopeArgs args;
  RmsNormArgs in_order{};  // for the weights and their gradients
};

template <bool kTail>
void Forward(const Launch& launch) {
  const Prepared call(launch, kTail);
  const RopeProblem& p = call.args.rope.problem;
  if (call.token_bytes == 0) return;
  ParallelRanges(call.tokens, call.token_bytes, p.heads_outside ? kRopeBlock : 1,
                 [&](auto isa, int64_t begin, int64_t end) {
                   ForTokenBlocks(launch, p, begin, end,
                                  [&](const RopeTokens& block) { NormRopeBlock<isa>(call.args, block); });
                 });
}

template <bool kTail>
void Backward(const Launch& launch) {
  const Prepared call(launch, kTail);
  const int64_t group_tokens = GroupSize(call.tokens, kRopeBlock), stride = 2 * call.row;
  const int64_t groups = call.token_bytes == 0 ? 0 : (call.tokens + group_tokens - 1) / group_tokens;
  const Scratch shares(groups * stride);
  const int64_t group_bytes = std::min(call.tokens, group_tokens) * call.token_bytes;
  ParallelRanges(groups, group_bytes, 1, [&](auto isa, int64_t begin, int64_t end) {
    const Scratch scratch(stride);
    for (int64_t group = begin; group < end; ++group) {
      float* share = shares.data() + group * stride;
      std::fill_n(share, stride, 0.0f);
      ForTokenBlocks(launch, call.args.rope.problem, group * group_tokens,
                     std::min(call.tokens, (group + 1) * group_tokens), [&](const RopeTokens& block) {
                       NormRopeGradBlock<isa>(call.args, block, share, scratch.data());
                     });
    }
  });
  WithIsa(CurrentSettings().isa, [&](auto isa) {
    for (int tensor : {0, 1})
      RmsNormAddShares<isa>(call.in_order, shares.data() + tensor * call.row, groups, stride,
                            launch.outputs[2 + tensor]);
  });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(RmsNormRopeQk, 2, mco::Forward<false>)
MCO_OPERATOR(RmsNormRopeQkGrad, 4, mco::Backward<false>)
MCO_OPERATOR(RmsNormRopeQkTail, 2, mco::Forward<true>)
MCO_OPERATOR(RmsNormRopeQkTailGrad, 4, mco::Backward<true>)
