// Tiling of RoPE, for one tensor or two.
#pragma once

#include "rope_shape.h"
#include "rope_tiling.h"
#include "tile_search.h"

namespace mco {
namespace rope_plan {

// A row of this many floats is still within reach of a repeat stride.
constexpr int64_t kMostChannels = 1024;

struct Sizes {
  int64_t element;
  int64_t table;
};

inline RopeTiling Describe(const RopeProblem& p, const DTypes& dtypes) {
  RopeTiling t = RopeTiling();
  // With one token in a sequence, the two memory orders are the same.
  t.heads_outside = p.heads_outside && p.inner > 1;
  t.sequences = t.heads_outside ? p.outer : 1;
  t.tokens = t.heads_outside ? p.inner : p.outer * p.inner;
  t.heads[0] = p.heads[0];
  t.heads[1] = p.heads[1];
  t.head_dim = p.head_dim;
  t.rotary_dim = p.rotary_dim;
  t.inner = p.inner;
  t.index_outer_stride = p.index_outer_stride;
  t.index_inner_stride = p.index_inner_stride;
  t.table_rows = p.table_rows;
  t.position_bytes = p.lookup ? static_cast<uint32_t>(ElementBytes(dtypes.back())) : 0;
  t.interleaved = p.interleaved;
  t.backward = p.backward;
  t.tail = p.tail;
  t.inverse = p.inverse;
  t.gathers = p.interleaved && (p.backward || dtypes[0] == "float32");
  return t;
}

inline void CutChannels(RopeTiling& t, int64_t most) {
  const int64_t unit = (t.interleaved ? 1 : 2) * kRowAlignment, passing = t.head_dim - t.rotary_dim;
  t.whole_heads = passing >= t.rotary_dim && t.rotary_dim > 0 && t.rotary_dim % unit == 0 &&
                  passing % kRowAlignment == 0 && t.head_dim <= most;
  if (t.whole_heads) {
    t.tile_channels = static_cast<uint32_t>(t.head_dim);
    t.rotary_chunks = t.chunks = 1;
    return;
  }
  const int64_t widest = std::max<int64_t>(1, std::max(t.rotary_dim, passing));
  const int64_t pieces = DivideUp(widest, std::max(unit, RoundDown(most, unit)));
  t.tile_channels = static_cast<uint32_t>(RoundUp(DivideUp(widest, pieces), unit));
  t.rotary_chunks = DivideUp(t.rotary_dim, t.tile_channels);
  t.chunks = t.rotary_chunks + DivideUp(passing, t.tile_channels);
}

// Of a tile's row.
inline int64_t TurningChannels(const RopeTiling& t) { return t.whole_heads ? t.rotary_dim : t.tile_channels; }

inline void CutRows(RopeTiling& t, int64_t token_blocks, int64_t heads) {
  const int64_t tokens = DivideUp(t.tokens, token_blocks);
  t.tile_tokens = static_cast<uint32_t>(tokens);
  t.tile_heads = static_cast<uint32_t>(heads);
  t.token_blocks = token_blocks;
  t.full_blocks = t.tokens - token_blocks * (tokens - 1);
  t.head_blocks = DivideUp(t.heads[0] + t.heads[1], heads);
  t.tiles = t.sequences * t.token_blocks * t.chunks * t.head_blocks;
  t.plane = static_cast<uint32_t>(PlaneFor(tokens * heads * t.tile_channels));
  t.float_plane = static_cast<uint32_t>(PlaneFor(tokens * heads * TurningChannels(t)));
  // The gradient of half pairing reads sin half a row further on, so its banks shift too.
  t.table_plane = static_cast<uint32_t>(PlaneFor(tokens * TurningChannels(t))) +
                  (t.backward && !t.interleaved ? kRepeatFloats : 0);
}

inline int64_t UbBytes(const RopeTiling& t, const Sizes& sizes) {
  const int64_t wide = sizeof(float);
  return 2 * t.plane * t.buffers * sizes.element + 2 * t.float_plane * wide +
         2 * t.table_plane * (sizes.table + wide) + (kRepeatFloats + (t.gathers ? kPairOffsets : 0)) * wide;
}

// Whether each core can take the same number of whole blocks.
inline bool SharesWholeBlocks(const RopeTiling& t, int64_t cores) {
  return t.tiles == 0 || t.tiles % (cores * t.head_blocks) == 0;
}

// Unless `all_start`, fewer than `cores` may run, and where they split blocks is not known.
inline TileCost CostOf(const RopeTiling& t, const Sizes& sizes, int64_t cores, bool all_start = true) {
  const double tokens = t.tile_tokens, heads = t.tile_heads, channels = t.tile_channels;
  const double turning = static_cast<double>(TurningChannels(t));
  const double row_repeats = static_cast<double>(DivideUp(TurningChannels(t), kRepeatFloats));
  const double inner = t.heads_outside ? tokens : heads, outer = t.heads_outside ? heads : tokens;
  const bool either_axis = inner * turning * sizeof(float) <= kMostRepeats * kBlockBytes;
  const double by_rows = row_repeats * (either_axis ? std::min(inner, outer) : outer);
  const bool unbroken_heads = (t.heads_outside || t.tile_heads == 1) && tokens > heads;
  const double by_cos = unbroken_heads ? heads : by_rows;
  const double multiplies = by_cos + (t.interleaved ? by_cos : by_rows);
  const double kGather = 13;  // cycles for a repeat
  const double swap = !t.interleaved ? 0 : sizes.element == 2 ? 2.5 : kGather;
  const double table_swap = t.interleaved && t.backward ? kGather : 0;
  // A core loads the tables again for each block that it starts.
  const double share = static_cast<double>(std::max<int64_t>(1, DivideUp(t.tiles, cores)));
  const double per_block = 1 / static_cast<double>(std::max<int64_t>(1, t.head_blocks));
  const double splits = SharesWholeBlocks(t, cores) ? 0 : (1 - per_block) / share;
  const double loads = all_start ? per_block + splits : std::max(per_block, 1 / share);

  TileCost cost;
  cost.elements = t.tile_tokens * t.tile_heads * t.tile_channels;
  cost.instructions = multiplies + (t.interleaved ? 6 : 2) + (table_swap ? 3 : 2) * loads;
  cost.repeat_cycles = tokens * row_repeats * (heads * (5 + swap) + (3.5 + table_swap) * loads);
  // A core waits for the tables of its later blocks, where they take longer to load than a tile to turn.
  const double kSharedRead = 16;  // bytes per cycle, while all cores read
  const double table_bytes = tokens * 2 * turning * sizes.table;
  const double wait = std::max(0.0, table_bytes / kSharedRead - cost.repeat_cycles);
  cost.repeat_cycles += std::max(0.0, loads - 1 / share) * wait;
  if (t.whole_heads) {  // three copies within UB
    cost.instructions += 3;
    cost.repeat_cycles +=
        tokens * heads * (channels + 2 * turning) * sizes.element / (kRepeatFloats * sizeof(float));
  }
  cost.read_bytes = tokens * channels * heads * sizes.element + table_bytes * loads;
  cost.written_bytes = tokens * channels * heads * sizes.element;
  cost.row_bytes = inner * channels * sizes.element;
  cost.first_bytes = tokens * channels * heads * sizes.element + table_bytes;
  cost.group = t.head_blocks;
  return cost;
}

// Offers the even cuts of heads and tokens that fit. `bytes` is the size of q and k. Returns the cores.
inline uint32_t Cut(RopeTiling& t, const Sizes& sizes, int64_t bytes, const Platform& platform) {
  const int64_t all_heads = t.heads[0] + t.heads[1];
  const int64_t most = platform.tuning.tile ? std::max(platform.tuning.tile, t.tile_channels) : INT64_MAX;
  const int64_t table_bytes = 2 * std::min(t.table_rows, t.sequences * t.tokens) * t.rotary_dim * sizes.table;
  const bool fills_chip = CoresFor(platform, 2 * bytes) == platform.cores;
  TileSearch search(platform, bytes + table_bytes, bytes, fills_chip);
  RopeTiling trial = t;
  const auto offer = [&] {
    if (search.Offer(trial.tiles, CostOf(trial, sizes, platform.cores, fills_chip))) t = trial;
  };
  for (int64_t heads = std::min<int64_t>(all_heads, kMostRepeats); heads > 0; --heads) {
    if (!IsEvenCut(all_heads, heads)) continue;
    for (int64_t tokens = 1; tokens <= std::min<int64_t>(t.tokens, kMostRepeats); ++tokens) {
      if (!IsEvenCut(t.tokens, tokens)) continue;
      const int64_t fewest = DivideUp(t.tokens, tokens);
      CutRows(trial, fewest, heads);
      if (UbBytes(trial, sizes) > platform.ub_bytes || tokens * heads * t.tile_channels > most) break;
      offer();
      // With the same number of whole blocks on every core, no two load the same rows of the tables.
      const int64_t whole = RoundUp(fewest * t.sequences, platform.cores) / t.sequences;
      if (whole == fewest || trial.head_blocks == 1 || DivideUp(t.tokens, whole) != tokens ||
          whole > t.tokens)
        continue;
      CutRows(trial, whole, heads);
      offer();
    }
  }
  // A lead would split blocks that are now whole, and one of under half a tile overshoots.
  const uint32_t lead = search.Lead(t.tiles, CostOf(t, sizes, search.cores()));
  const bool keeps_blocks = t.head_blocks > 1 && SharesWholeBlocks(t, search.cores());
  t.lead = keeps_blocks || 2 * lead < kLeadUnit ? 0 : static_cast<uint16_t>(lead);
  return search.cores();
}

// The dtypes start with that of the heads, and end with those of sin and positions.
inline Plan<RopeTiling> PlanFor(const RopeProblem& problem, const DTypes& dtypes, const Platform& platform) {
  const Sizes sizes = {ElementBytes(dtypes[0]), ElementBytes(dtypes[dtypes.size() - 2])};
  Plan<RopeTiling> plan;
  RopeTiling& t = plan.tiling;
  t = Describe(problem, dtypes);
  const int64_t bytes = t.sequences * t.tokens * (t.heads[0] + t.heads[1]) * t.head_dim * sizes.element;
  t.buffers = static_cast<uint16_t>(BuffersFor(platform));
  t.bypass_l2 = BypassesL2(platform, 2 * bytes);

  const int64_t forced = platform.tuning.tile;
  CutChannels(t, forced ? std::min(forced, kMostChannels) : kMostChannels);
  const int64_t single_tokens = std::max<int64_t>(1, t.tokens);
  CutRows(t, single_tokens, std::max<int64_t>(1, forced / t.tile_channels));
  RequireFitsUb(platform, std::max<int64_t>(forced, t.tile_channels), UbBytes(t, sizes));
  CutRows(t, single_tokens, 1);
  if (bytes > 0) {
    plan.cores = Cut(t, sizes, bytes, platform);
  } else {
    t.tiles = 0;
  }

  plan.summary = {{"buffers", t.buffers},
                  {"tile", t.tile_tokens * t.tile_heads * t.tile_channels},
                  {"tile_tokens", t.tile_tokens},
                  {"tile_heads", t.tile_heads},
                  {"tiles", t.tiles},
                  {"bypass_l2", t.bypass_l2}};
  return plan;
}

}  // namespace rope_plan

inline Plan<RopeTiling> PlanRope(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                 const Platform& platform) {
  return rope_plan::PlanFor(DescribeRope(in, attrs), dtypes, platform);
}

inline Plan<RopeTiling> PlanExtendedRope(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                         const Platform& platform) {
  return rope_plan::PlanFor(DescribeExtendedRope(in, attrs), dtypes, platform);
}

}  // namespace mco
