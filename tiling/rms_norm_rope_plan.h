// Tiling of RoPE with its norms, and of its gradient.
#pragma once

#include "rms_norm_plan.h"
#include "rms_norm_rope_shape.h"
#include "rms_norm_rope_tiling.h"
#include "rope_plan.h"

namespace mco {
namespace norm_rope_plan {

inline NormRopePart Describe(RopeProblem problem, int tensor, const DTypes& dtypes, const Attrs& attrs,
                             const Platform& platform) {
  problem.heads[0] = problem.heads[tensor];
  problem.heads[1] = 0;
  NormRopePart part = NormRopePart();
  RopeTiling& t = part.rope;
  t = rope_plan::Describe(problem, dtypes);
  t.gathers = t.interleaved;  // the forward pass swaps float32 values
  // As in RMSNorm's gradient, 16-bit tiles gain more from height than from spare buffers.
  t.buffers = platform.tuning.buffers || ElementBytes(dtypes[0]) == 4 ? BuffersFor(platform) : 1;
  const int64_t forced = platform.tuning.tile;
  rope_plan::CutChannels(t, forced ? std::min(forced, rope_plan::kMostChannels) : rope_plan::kMostChannels);

  RowTiling& cut = part.norm.cut;
  cut.width = t.head_dim;
  // The halves of a head are measured apart if padding lies between them.
  cut.chunks = t.chunks + (!t.interleaved && t.rotary_dim / 2 % kRowAlignment != 0);
  const uint32_t vector_bytes =
      static_cast<uint32_t>(RoundUp(t.tile_channels, kRepeatFloats) * sizeof(float));
  cut.buffers = {1, vector_bytes, 1, vector_bytes};
  rms_norm_plan::SetScaling(part.norm, attrs.Float("eps"));
  part.norm.offset = attrs.Float("offset");
  part.norm.strip = kRepeatFloats;
  return part;
}

inline void CutRows(NormRopePart& part, int64_t tokens, int64_t heads) {
  RopeTiling& t = part.rope;
  rope_plan::CutRows(t, DivideUp(std::max<int64_t>(t.tokens, 1), tokens), heads);
  if (t.whole_heads) t.plane += 2 * kRepeatFloats;  // RopeRotation::Turn makes two planes of one
  if (t.backward) t.plane = std::max(t.plane, static_cast<uint32_t>(PlaneFor(part.cores * part.norm.strip)));
  t.float_plane = t.plane;
  part.norm.cut.bands = t.tokens * t.head_dim == 0 ? 0 : t.sequences * t.token_blocks * t.head_blocks;
  part.norm.cut.lanes = static_cast<uint32_t>(RoundUp(tokens * heads, kBlockFloats));
}

inline int64_t UbBytes(const NormRopePart& part, const rope_plan::Sizes& sizes) {
  const RopeTiling& t = part.rope;
  const int64_t wide = sizeof(float), row_vectors = rms_norm_plan::Shared("float32", 0, 0).row_vectors + 2;
  const int64_t gradient = t.backward ? t.plane * (wide + sizes.element) : 0;  // a plane, and a buffer
  return rope_plan::UbBytes(t, sizes) + gradient + row_vectors * part.norm.cut.lanes * wide +
         4 * part.norm.cut.buffers.input_bytes + 3 * kRepeatFloats * wide;
}

// A sketch of the timing model: the busiest core's vector pipe, after its first load.
inline double Cycles(const NormRopePart& part, const rope_plan::Sizes& sizes) {
  const double kInstructionStart = 22, kSharedRead = 16;
  const TileCost rotation = rope_plan::CostOf(part.rope, sizes, part.cores);
  const bool backward = part.rope.backward;
  const double tile = kInstructionStart * (rotation.instructions + (backward ? 40 : 18)) +
                      rotation.repeat_cycles +
                      (backward ? 16.0 : 6.0) * static_cast<double>(rotation.elements) / kRepeatFloats;
  return static_cast<double>(DivideUp(part.norm.cut.bands, part.cores) * part.rope.chunks) * tile +
         rotation.first_bytes / kSharedRead;
}

// Takes the quickest even cut of heads and tokens that fits, and returns its cycles.
inline double Cut(NormRopePart& part, int64_t cores, const rope_plan::Sizes& sizes,
                  const Platform& platform) {
  part.cores = static_cast<uint32_t>(cores);
  CutRows(part, 1, 1);
  RequireFitsUb(platform, part.rope.tile_channels, UbBytes(part, sizes));
  const int64_t all_heads = part.rope.heads[0], all_tokens = part.rope.tokens;
  const int64_t largest =
      Clamp(platform.tuning.tile ? platform.tuning.tile : INT64_MAX, 1, row_plan::kLargestTile);
  const int64_t most_rows = std::min<int64_t>(largest / part.rope.tile_channels, kRmsNormTileRows);
  double best = Cycles(part, sizes);
  NormRopePart trial = part;
  for (int64_t heads = std::min(all_heads, most_rows); heads > 0; --heads) {
    if (!IsEvenCut(all_heads, heads)) continue;
    for (int64_t tokens = 1; tokens <= std::min(all_tokens, most_rows / heads); ++tokens) {
      if (!IsEvenCut(all_tokens, tokens)) continue;
      CutRows(trial, tokens, heads);
      if (UbBytes(trial, sizes) > platform.ub_bytes) break;
      const double cycles = Cycles(trial, sizes);
      if (cycles >= best) continue;
      best = cycles;
      part = trial;
    }
  }
  return best;
}

// Tries the splits of the cores that are near the ratio of the heads.
inline void ShareCores(NormRopeTiling& t, int64_t cores, const rope_plan::Sizes& sizes,
                       const Platform& platform) {
  const double kCoreStart = 81;  // cycles after the core before it
  const int64_t q_heads = t.parts[0].rope.heads[0], heads = q_heads + t.parts[1].rope.heads[0];
  const int64_t even = cores * q_heads / std::max<int64_t>(heads, 1);
  double best = INFINITY;
  NormRopeTiling trial = t;
  for (int64_t q = Clamp(even - 3, 1, cores - 1); q <= Clamp(even + 1, 1, cores - 1); ++q) {
    const double cycles =
        std::max(Cut(trial.parts[0], q, sizes, platform), Cut(trial.parts[1], cores - q, sizes, platform) +
                                                              kCoreStart * static_cast<double>(cores - q));
    if (cycles >= best) continue;
    best = cycles;
    t = trial;
  }
}

}  // namespace norm_rope_plan

// Of the gradient too.
template <bool kTail>
Plan<NormRopeTiling> PlanNormRope(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                  const Platform& platform) {
  const NormRopeInputs at(in);
  const RopeProblem problem = DescribeNormRope(in, attrs, kTail);
  const rope_plan::Sizes sizes = {ElementBytes(dtypes[0]), ElementBytes(dtypes[at.cos])};
  const int64_t bytes = (at.backward ? 3 : 2) * (ElementCount(in[0]) + ElementCount(in[1])) * sizes.element;

  Plan<NormRopeTiling> plan;
  NormRopeTiling& t = plan.tiling;
  t.float_weights = dtypes[at.q_weight] == "float32";
  for (int tensor = 0; tensor < 2; ++tensor) {
    NormRopePart& part = t.parts[tensor];
    part = norm_rope_plan::Describe(problem, tensor, dtypes, attrs, platform);
    part.rope.bypass_l2 = part.norm.cut.chunks == 1 && BypassesL2(platform, bytes);  // chunks are read again
  }
  plan.cores = std::max(2u, CoresFor(platform, bytes));
  norm_rope_plan::ShareCores(t, plan.cores, sizes, platform);
  if (at.backward) {
    plan.syncs_cores = true;
    plan.workspace_bytes = std::max<int64_t>(plan.cores * problem.head_dim, 1) * sizeof(float);
  }

  const RopeTiling& q = t.parts[0].rope;
  plan.summary = {{"buffers", q.buffers},         {"tile", q.tile_tokens * q.tile_heads * q.tile_channels},
                  {"tile_tokens", q.tile_tokens}, {"tile_heads", q.tile_heads},
                  {"q_cores", t.parts[0].cores},  {"tiles", q.tiles + t.parts[1].rope.tiles},
                  {"bypass_l2", q.bypass_l2}};
  return plan;
}

}  // namespace mco
