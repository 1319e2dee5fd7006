// Tiling of latent_qkv, and of its gradient.
#pragma once

#include "latent_qkv_shape.h"
#include "latent_qkv_tiling.h"
#include "rope_plan.h"

namespace mco {
namespace latent_plan {

// The gradient sums a tile's heads at once. Their number does not depend on the batch, so no result does.
constexpr int64_t kTileHeads = 8;

// Returns the bytes of UB that the cut takes.
inline int64_t CutKeys(LatentTiling& t, int64_t tokens, int64_t heads, const rope_plan::Sizes& sizes) {
  RopeTiling& key = t.key;
  rope_plan::CutRows(key, DivideUp(std::max<int64_t>(key.tokens, 1), tokens), 1);
  key.tile_tokens = std::max(key.tile_tokens, 1u);  // no buffer may be empty
  const int64_t rows = key.tile_tokens * heads;
  t.tile_heads = static_cast<uint32_t>(heads);
  t.buffer = static_cast<uint32_t>(
      rows * (RoundUp(t.plain, kRowAlignment) + key.tile_channels + RoundUp(t.values, kRowAlignment)));
  const int64_t summands = key.backward ? rows * key.tile_channels * (sizes.element + 4) : 0;
  return rope_plan::UbBytes(key, sizes) + 2 * key.buffers * sizes.element * (int64_t{t.buffer} - key.plane) +
         summands;
}

}  // namespace latent_plan

template <bool kBackward>
Plan<LatentTiling> PlanLatentQkv(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                 const Platform& platform) {
  using latent_plan::CutKeys;
  const LatentProblem p = DescribeLatent(in, attrs, kBackward);
  const rope_plan::Sizes sizes = {ElementBytes(dtypes[0]), ElementBytes(dtypes[3])};
  const int64_t bytes = 2 * (ElementCount(in[0]) + ElementCount(in[1]) + ElementCount(in[2])) * sizes.element;

  Plan<LatentTiling> plan;
  LatentTiling& t = plan.tiling;
  Platform on_all_cores = platform;
  plan.cores = on_all_cores.tuning.cores = CoresFor(platform, bytes);
  t.q = rope_plan::PlanFor(p.q, dtypes, on_all_cores).tiling;
  t.key = rope_plan::Describe(p.key, dtypes);
  t.key.gathers = t.key.interleaved;  // it turns in float32
  t.key.buffers = t.q.buffers;
  t.key.bypass_l2 = t.q.bypass_l2 = BypassesL2(platform, bytes);
  rope_plan::CutChannels(t.key, kMostLatentChannels);
  t.plain = static_cast<uint32_t>(p.plain);
  t.values = static_cast<uint32_t>(p.values);

  int64_t heads = Clamp(p.q.heads[0], 1, latent_plan::kTileHeads);
  while (heads > 1 && CutKeys(t, 1, heads, sizes) > platform.ub_bytes) --heads;
  int64_t tokens = Clamp(t.key.sequences * t.key.tokens / plan.cores, 1, kMostRepeats);
  if (platform.tuning.tile) tokens = Clamp(platform.tuning.tile / (heads * p.q.head_dim), 1, tokens);
  while (tokens > 1 && CutKeys(t, tokens, heads, sizes) > platform.ub_bytes) --tokens;
  RequireFitsUb(platform, p.q.head_dim, CutKeys(t, tokens, heads, sizes));
  if (t.key.tokens == 0) t.key.tiles = 0;

  plan.summary = {{"buffers", t.key.buffers},
                  {"tile", t.buffer},
                  {"tile_tokens", t.key.tile_tokens},
                  {"tile_heads", t.tile_heads},
                  {"q_tile", t.q.tile_tokens * t.q.tile_heads * t.q.tile_channels},
                  {"bypass_l2", t.key.bypass_l2}};
  return plan;
}

}  // namespace mco
