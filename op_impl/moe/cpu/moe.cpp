#include "op_impl/moe/cpu/moe.h"

#include <mutex>

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/scratch.h"
#include "tiling/moe_shape.h"

namespace mco {
namespace {

MoeArgs ArgsOf(const Launch& launch, size_t logits, const MoeSizes& sizes) {
  return {sizes.experts,
          sizes.sequences,
          WholeCacheLines(sizes.experts),
          static_cast<MoeScore>(launch.attrs.Int("score")),
          ElementOf(launch.dtypes[logits]),
          launch.inputs[logits]};
}

MoeArgs RouteArgs(const Launch& launch, size_t logits) {
  MoeArgs args = ArgsOf(launch, logits, RouteSizes(launch.shapes[logits]));
  args.top_k = launch.attrs.Int("top_k");
  args.normalize = launch.attrs.Flag("normalize");
  args.scale = launch.attrs.Float("scale");
  return args;
}

// Arithmetic is the limit here. This is the memory traffic that takes as long as a row.
int64_t RowBytes(const MoeArgs& args) { return args.pitch * (16 + 2 * args.top_k); }

void Route(const Launch& launch) {
  MoeArgs args = RouteArgs(launch, 0);
  args.top_groups = launch.attrs.Int("top_groups");
  if (args.top_groups < launch.attrs.Int("groups")) args.groups = launch.attrs.Int("groups");
  args.bias_element = ElementOf(launch.dtypes[1]);
  if (launch.attrs.Flag("biased")) args.bias = launch.inputs[1];

  int32_t* const counts = static_cast<int32_t*>(launch.outputs[2]);
  std::fill_n(counts, args.experts, 0);
  std::mutex counting;
  ParallelRanges(RowCount(launch.shapes[0]), RowBytes(args), 1, [&](auto isa, int64_t begin, int64_t end) {
    const Scratch scratch(kMoeScratchRows * args.pitch);
    std::vector<int32_t> own(args.experts);
    MoeRouteRows<isa>(args, begin, end, scratch.data(), static_cast<float*>(launch.outputs[0]),
                      static_cast<int32_t*>(launch.outputs[1]), own.data());
    const std::lock_guard<std::mutex> lock(counting);
    for (int64_t expert = 0; expert < args.experts; ++expert) counts[expert] += own[expert];
  });
}

void RouteGrad(const Launch& launch) {
  const MoeArgs args = RouteArgs(launch, 1);
  ParallelRanges(RowCount(launch.shapes[1]), RowBytes(args), 1, [&](auto isa, int64_t begin, int64_t end) {
    const Scratch scratch(kMoeScratchRows * args.pitch);
    MoeRouteGradRows<isa>(args, begin, end, scratch.data(), static_cast<const float*>(launch.inputs[0]),
                          static_cast<const int32_t*>(launch.inputs[2]), launch.outputs[0]);
  });
}

// The tokens are cut into parts that depend on their number alone, so the sums do not depend on the threads.
void Load(const Launch& launch) {
  constexpr int64_t kMostParts = 64, kLeastTokens = 64;
  const MoeSizes sizes = LoadSizes(launch.shapes[0]);
  MoeArgs args = ArgsOf(launch, 0, sizes);
  args.top_k = launch.attrs.Int("top_k");
  const int64_t length = std::max(kLeastTokens, (sizes.tokens + kMostParts - 1) / kMostParts);
  const int64_t parts = (sizes.tokens + length - 1) / length, width = sizes.sequences * sizes.experts;
  std::vector<double> shares(parts * width);
  std::vector<int32_t> counts(parts * width);
  const int64_t run_bytes = std::min(length, sizes.tokens) * RowBytes(args);
  ParallelRanges(parts * sizes.sequences, run_bytes, 1, [&](auto isa, int64_t begin, int64_t end) {
    const Scratch scratch(kMoeScratchRows * args.pitch);
    for (int64_t run = begin; run < end; ++run) {
      const int64_t first = run / sizes.sequences * length, at = run * sizes.experts;
      MoeLoadTokens<isa>(args, run % sizes.sequences, first, std::min(first + length, sizes.tokens),
                         scratch.data(), &shares[at], &counts[at]);
    }
  });
  for (int64_t column = 0; column < width; ++column) {
    double share = 0;
    int32_t count = 0;
    for (int64_t at = column; at < parts * width; at += width) share += shares[at], count += counts[at];
    static_cast<float*>(launch.outputs[0])[column] = static_cast<float>(share);
    static_cast<int32_t*>(launch.outputs[1])[column] = count;
  }
}

void LoadGrad(const Launch& launch) {
  const MoeArgs args = ArgsOf(launch, 1, LoadSizes(launch.shapes[1]));
  ParallelRanges(RowCount(launch.shapes[1]), RowBytes(args), 1, [&](auto isa, int64_t begin, int64_t end) {
    const Scratch scratch(kMoeScratchRows * args.pitch);
    MoeLoadGradRows<isa>(args, begin, end, scratch.data(), static_cast<const float*>(launch.inputs[0]),
                         launch.outputs[0]);
  });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(MoeRoute, 3, mco::Route)
MCO_OPERATOR(MoeRouteGrad, 1, mco::RouteGrad)
MCO_OPERATOR(MoeLoad, 2, mco::Load)
MCO_OPERATOR(MoeLoadGrad, 1, mco::LoadGrad)
