// Tiling of the AdamW step and of the sum of squares.
#pragma once

#include "adam_w_shape.h"
#include "row_plan.h"

namespace mco {
namespace adam_w_plan {

// Cuts the `count` tensors from in[first] on. `element_bytes` is what the kernel moves for each element.
inline void Cut(PlanBase& plan, ListTiling& t, const Shapes& in, size_t first, int64_t count,
                int64_t element_bytes, const row_plan::Needs& needs, const Platform& platform) {
  int64_t total = 0, longest = 1;
  for (int64_t i = 0; i < count; ++i) {
    total += t.lengths[i] = ElementCount(in[first + i]);
    longest = std::max(longest, t.lengths[i]);
  }
  const int64_t cores = CoresFor(platform, total * element_bytes);
  const int64_t useful = RoundUp(Clamp(DivideUp(total, cores), 1, longest), kRepeatFloats);
  const int64_t tile = std::min(row_plan::Widest(needs, platform), useful);
  int64_t tiles = 0;
  for (int64_t i = 0; i < count; ++i) tiles += DivideUp(t.lengths[i], tile);

  t.count = static_cast<uint32_t>(count);
  t.tile = static_cast<uint32_t>(tile);
  t.plane = static_cast<uint32_t>(row_plan::Plane(needs, tile));
  t.bypass_l2 = BypassesL2(platform, total * element_bytes);
  t.buffers = row_plan::Buffers(needs, tile, platform);
  plan.cores = static_cast<uint32_t>(Clamp(tiles, 1, cores));
  plan.summary = {
      {"buffers", BuffersFor(platform)}, {"tile", tile}, {"tiles", tiles}, {"bypass_l2", t.bypass_l2}};
}

}  // namespace adam_w_plan

inline Plan<ListTiling> PlanSumOfSquares(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                         const Platform& platform) {
  const int64_t size = ElementBytes(dtypes[0]);
  // One plane, and a RunningSum of two vectors.
  const row_plan::Needs needs = {1, size, 0, 0, 1, 2, 0, 0, 2 * kRepeatFloats};
  Plan<ListTiling> plan;
  adam_w_plan::Cut(plan, plan.tiling, in, 0, attrs.Int("count"), size, needs, platform);
  plan.tiling.buffers.outputs = 1;
  plan.tiling.buffers.output_bytes = kBlockBytes;
  plan.syncs_cores = true;
  plan.workspace_bytes = plan.cores * sizeof(float);
  return plan;
}

inline Plan<AdamWTiling> PlanAdamW(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                   const Platform& platform) {
  const int64_t count = attrs.Int("count"), wide = sizeof(float);
  const int64_t masters = HasMasters(in.size(), count);
  const int64_t bytes = 2 * ElementBytes(dtypes[IndexOf(kWeights, count)]) +
                        ElementBytes(dtypes[IndexOf(kGradients, count)]) + (4 + 2 * masters) * wide;
  const int64_t kSelectFloats = 2048;  // of UB, which Select borrows
  const int64_t other_floats = masters * (kAdamWMaskFloats + kSelectFloats);
  const row_plan::Needs needs = {4 + masters, wide, 3 + masters, wide, kAdamWPlanes, 0, 0, 0, other_floats};
  Plan<AdamWTiling> plan;
  AdamWTiling& t = plan.tiling;
  adam_w_plan::Cut(plan, t.cut, in, IndexOf(kWeights, count), count, bytes, needs, platform);
  const AdamWOptions options(attrs);
  t.gain1 = options.gain1;
  t.gain2 = options.gain2;
  t.eps = options.eps;
  t.max_norm = options.max_norm;
  t.advance = attrs.Flag("advance");
  plan.syncs_cores = true;
  return plan;
}

}  // namespace mco
