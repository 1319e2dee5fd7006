// Tiling of the router, its statistics and their gradients.
#pragma once

#include "moe_shape.h"
#include "moe_tiling.h"
#include "plan.h"

namespace mco {
namespace moe_plan {

// What a kernel keeps in UB beside its queues.
struct Needs {
  int64_t planes;  // of a value for each token and expert
  int64_t chosen_planes;
  int64_t column_vectors;
  int64_t passes;  // of the vector pipe over a plane, roughly
  bool sums;       // over the tokens, across cores
};

inline MoePlane PlaneOf(int64_t length, int64_t unit, int64_t rows, int64_t least = 1) {
  const int64_t pitch = RoundUp(length, unit);
  return {static_cast<uint32_t>(length), static_cast<uint32_t>(pitch),
          static_cast<uint32_t>(PlaneFor(std::max(rows * pitch, least)))};
}

// Sizes the planes and buffers for tiles of `rows`, and returns the bytes of UB that the kernel then takes.
inline int64_t SetTile(MoeTiling& t, int64_t rows, const Needs& needs, const Platform& platform) {
  const int64_t kSelectBytes = 8 << 10, kGroupPlanes = 4, kRowVectors = 3 + kBlockFloats;
  t.tile_rows = static_cast<uint32_t>(rows);
  t.lanes = static_cast<uint32_t>(RoundUp(rows, kBlockFloats));
  // At the end, one plane holds a strip of every part's sums.
  t.experts = PlaneOf(t.experts.length, kRepeatFloats, rows, needs.sums ? t.parts * kRepeatFloats : 1);
  t.chosen = PlaneOf(t.chosen.length, kRepeatFloats, rows);
  t.groups = PlaneOf(t.groups.length, kBlockFloats, rows);
  const uint32_t buffers = std::min<uint32_t>(BuffersFor(platform), 4),
                 bytes = t.tile_rows * t.experts.pitch * 4;
  t.buffers = {buffers, bytes, buffers, bytes};

  const int64_t floats = (needs.planes + (t.groups.length > 0)) * t.experts.floats +
                         needs.chosen_planes * t.chosen.floats + kGroupPlanes * t.groups.floats +
                         needs.column_vectors * t.experts.pitch + kRowVectors * t.lanes;
  return floats * 4 + RoundUp(t.experts.floats / 8, kBlockBytes) + 2 * buffers * bytes + kSelectBytes;
}

// `plan` comes with the lengths of `chosen` and `groups`.
inline Plan<MoeTiling> Make(Plan<MoeTiling> plan, const MoeSizes& sizes, const Attrs& attrs,
                            const Needs& needs, const Platform& platform) {
  const int64_t kBytesPerPass = 1;  // that a core could move while it passes over one element
  MoeTiling& t = plan.tiling;
  t.tokens = sizes.tokens;
  t.sequences = sizes.sequences;
  t.experts.length = static_cast<uint32_t>(sizes.experts);
  t.score = static_cast<uint32_t>(attrs.Int("score"));

  const int64_t pitch = RoundUp(sizes.experts, kRepeatFloats), tokens = std::max<int64_t>(t.tokens, 1);
  const int64_t cores = CoresFor(platform, t.tokens * t.sequences * pitch * needs.passes * kBytesPerPass);
  t.part_tokens = DivideUp(tokens, std::max<int64_t>(cores / std::max<int64_t>(t.sequences, 1), 1));
  t.parts = DivideUp(tokens, t.part_tokens);

  // Rows further apart than a repeat stride reaches go one at a time.
  int64_t rows = pitch / kBlockFloats > kMostRepeats ? 1 : std::min<int64_t>(t.part_tokens, kMostTileRows);
  if (platform.tuning.tile) rows = Clamp(platform.tuning.tile / pitch, 1, rows);
  while (rows > 1 && SetTile(t, rows, needs, platform) > platform.ub_bytes) --rows;
  rows = DivideUp(t.part_tokens, DivideUp(t.part_tokens, rows));
  RequireFitsUb(platform, rows * pitch, SetTile(t, rows, needs, platform));

  plan.cores = static_cast<uint32_t>(Clamp(t.parts * t.sequences, 1, cores));
  plan.syncs_cores = needs.sums;
  if (needs.sums) plan.workspace_bytes = std::max<int64_t>(2 * t.parts * t.sequences * sizes.experts, 1) * 4;
  plan.summary = {{"buffers", t.buffers.inputs},
                  {"tile", rows * pitch},
                  {"tile_rows", rows},
                  {"tiles", t.sequences * t.parts * DivideUp(t.part_tokens, rows)}};
  return plan;
}

inline Plan<MoeTiling> Choosing(const Attrs& attrs, bool normalize, float scale) {
  Plan<MoeTiling> plan;
  plan.tiling.chosen.length = static_cast<uint32_t>(attrs.Int("top_k"));
  plan.tiling.normalize = normalize;
  plan.tiling.scale = scale;
  return plan;
}

inline int64_t ChoosingPasses(const Attrs& attrs) { return 12 + 9 * attrs.Int("top_k"); }

}  // namespace moe_plan

inline Plan<MoeTiling> PlanMoeRoute(const Shapes& in, const DTypes&, const Attrs& attrs,
                                    const Platform& platform) {
  Plan<MoeTiling> plan = moe_plan::Choosing(attrs, attrs.Flag("normalize"), attrs.Float("scale"));
  MoeTiling& t = plan.tiling;
  t.biased = attrs.Flag("biased");
  if (attrs.Int("groups") > 0 && attrs.Int("top_groups") < attrs.Int("groups")) {
    t.groups.length = static_cast<uint32_t>(attrs.Int("groups"));
    t.top_groups = static_cast<uint32_t>(attrs.Int("top_groups"));
    t.inverse_group_size = static_cast<float>(t.groups.length) / static_cast<float>(in[0].back());
  }
  return moe_plan::Make(plan, RouteSizes(in[0]), attrs, {4, 1, 2, moe_plan::ChoosingPasses(attrs), true},
                        platform);
}

inline Plan<MoeTiling> PlanMoeRouteGrad(const Shapes& in, const DTypes&, const Attrs& attrs,
                                        const Platform& platform) {
  return moe_plan::Make(moe_plan::Choosing(attrs, attrs.Flag("normalize"), attrs.Float("scale")),
                        RouteSizes(in[1]), attrs, {5, 1, 0, 24 + 3 * attrs.Int("top_k"), false}, platform);
}

inline Plan<MoeTiling> PlanMoeLoad(const Shapes& in, const DTypes&, const Attrs& attrs,
                                   const Platform& platform) {
  return moe_plan::Make(moe_plan::Choosing(attrs, true, 1), LoadSizes(in[0]), attrs,
                        {4, 0, 3, moe_plan::ChoosingPasses(attrs), true}, platform);
}

inline Plan<MoeTiling> PlanMoeLoadGrad(const Shapes& in, const DTypes&, const Attrs& attrs,
                                       const Platform& platform) {
  return moe_plan::Make(Plan<MoeTiling>(), LoadSizes(in[1]), attrs, {4, 0, 1, 24, false}, platform);
}

}  // namespace mco
