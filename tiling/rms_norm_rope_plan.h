// Tiling of RoPE with its norms, and of its gradient.
#pragma once

#include "rms_norm_plan.h"
#include "rms_norm_rope_shape.h"
#include "rms_norm_rope_tiling.h"
#include "rope_plan.h"

namespace mco {
namespace norm_rope_plan {

// One of q and k.
struct Part {
  RopeTiling rope;
  NormConstants norm;
  uint32_t cores;
  uint32_t sum_rows;
  bool spreads_weight;
  bool lends_buffer;
};

inline Part Describe(RopeProblem problem, int tensor, const DTypes& dtypes, const Attrs& attrs,
                     const Platform& platform) {
  problem.heads[0] = problem.heads[tensor];
  problem.heads[1] = 0;
  Part part = Part();
  RopeTiling& t = part.rope;
  t = rope_plan::Describe(problem, dtypes);
  t.gathers = t.interleaved;  // the forward pass swaps float32 values
  // As in RMSNorm's gradient, 16-bit tiles gain more from height than from spare buffers.
  t.buffers = platform.tuning.buffers || ElementBytes(dtypes[0]) == 4 ? BuffersFor(platform) : 1;
  const int64_t forced = platform.tuning.tile;
  rope_plan::CutChannels(t, forced ? std::min(forced, rope_plan::kMostChannels) : rope_plan::kMostChannels);

  // The halves of a head are measured apart if padding lies between them.
  const bool padded = !t.interleaved && t.rotary_dim / 2 % kRowAlignment != 0;
  part.norm = rms_norm_plan::Constants(t.head_dim, attrs.Float("eps"), t.chunks > 1 || padded);
  part.norm.offset = attrs.Float("offset");
  part.lends_buffer = t.backward && part.norm.head_sized && ElementBytes(dtypes[0]) == 2;
  return part;
}

inline uint32_t VectorBytes(const RopeTiling& t) {
  return static_cast<uint32_t>(RoundUp(t.tile_channels, kRepeatFloats) * sizeof(float));
}

inline void CutRows(Part& part, int64_t tokens, int64_t heads) {
  RopeTiling& t = part.rope;
  rope_plan::CutRows(t, DivideUp(std::max<int64_t>(t.tokens, 1), tokens), heads);
  if (t.whole_heads) t.plane += 2 * kRepeatFloats;  // RopeRotation::Turn makes two planes of one
  if (t.backward) t.plane = std::max(t.plane, static_cast<uint32_t>(PlaneFor(part.cores * kRepeatFloats)));
  t.float_plane = t.plane;
  part.sum_rows = 1;
  part.spreads_weight = false;
}

inline int64_t UbBytes(const Part& part, const rope_plan::Sizes& sizes) {
  const RopeTiling& t = part.rope;
  const int64_t wide = sizeof(float), lanes = RoundUp(t.tile_tokens * t.tile_heads, kBlockFloats);
  const int64_t row_vectors = rms_norm_plan::RowVectors(part.norm.head_sized) + (t.backward ? 2 : 0);
  const int64_t buffer = t.plane * sizes.element;
  const int64_t input =
      part.lends_buffer ? RoundUp(lanes / 2, kBlockFloats) * t.tile_channels * wide : buffer;
  int64_t floats = row_vectors * lanes + 3 * kRepeatFloats;
  if (part.spreads_weight) floats += 2 * t.table_plane;
  if (t.backward)
    floats += (part.sum_rows + (t.chunks == 1)) * t.tile_channels + (part.lends_buffer ? 0 : t.plane);
  return rope_plan::UbBytes(t, sizes) - t.buffers * buffer + (t.buffers + t.backward) * input +
         floats * wide + 3 * VectorBytes(t);
}

inline bool WeighsTables(const Part& part) {
  const RopeTiling& t = part.rope;
  return !t.backward && !part.norm.chunked && !t.interleaved && !t.whole_heads;
}

// What is left of UB saves instructions on each tile.
inline void UseSpareUb(Part& part, const rope_plan::Sizes& sizes, const Platform& platform) {
  const RopeTiling& t = part.rope;
  if (t.chunks > 1) return;
  if (t.backward) {
    part.sum_rows = (t.tile_tokens * t.tile_heads + 1) / 2;
    while (part.sum_rows > 1 && UbBytes(part, sizes) > platform.ub_bytes)
      part.sum_rows = (part.sum_rows + 1) / 2;
  } else {
    const int64_t kBandsThatRepay = 8;
    part.spreads_weight = WeighsTables(part) && t.head_blocks == 1 &&
                          t.sequences * t.token_blocks >= kBandsThatRepay * part.cores;
    if (UbBytes(part, sizes) > platform.ub_bytes) part.spreads_weight = false;
  }
}

// A sketch of the timing model: when the last of the part's cores ends, if its vector pipe is the limit.
inline double Cycles(const Part& part, const rope_plan::Sizes& sizes, int64_t all_cores) {
  const double kInstructionStart = 22, kSharedRead = 16, kCoreStart = 81;
  const RopeTiling& t = part.rope;
  // These tiles take long enough to hide the loads of all tables but the first.
  const TileCost rotation = rope_plan::CostOf(t, {sizes.element, 0}, part.cores);
  const double first_bytes = rope_plan::CostOf(t, sizes, part.cores).first_bytes;
  const double row_repeats = static_cast<double>(t.tile_channels) / kRepeatFloats;
  const uint32_t rows = t.tile_tokens * t.tile_heads;
  const int tails = rows % kBlockFloats == 0 ? 0 : 1;  // of each sum along the rows
  double tile = kInstructionStart * (rotation.instructions + (t.backward ? 27 + 2 * tails : 11 + tails)) +
                rotation.repeat_cycles + (t.backward ? 11.5 : 3.5) * rows * row_repeats;
  if (WeighsTables(part)) {
    const double instructions = part.spreads_weight ? 1 : 2 * row_repeats;
    tile += (kInstructionStart * instructions + 2 * t.tile_tokens * row_repeats) /
            static_cast<double>(std::max<int64_t>(t.head_blocks, 1));
  } else if (!t.backward) {
    tile += (kInstructionStart + rows) * row_repeats;
  }
  if (part.norm.head_sized && rotation.elements < kLargeTile) tile += rotation.elements / kBankFloats;
  for (uint32_t left = (rows + 1) / 2; t.backward && left > part.sum_rows; left = (left + 1) / 2) {
    tile += kInstructionStart + left / 2 * row_repeats;
  }
  const int64_t bands = t.sequences * t.token_blocks * t.head_blocks, left_over = bands % part.cores;
  const double band = tile * static_cast<double>(t.chunks);
  const double starts = kCoreStart * static_cast<double>(all_cores);
  const double last = left_over == 0 ? 0 : band + starts * static_cast<double>(left_over) / part.cores;
  return first_bytes / kSharedRead + static_cast<double>(bands / part.cores) * band +
         std::max(last, bands < part.cores ? 0 : starts);
}

// Takes the quickest even cut of heads and tokens that fits, and returns its cycles.
inline double Cut(Part& part, int64_t cores, int64_t all_cores, const rope_plan::Sizes& sizes,
                  const Platform& platform) {
  part.cores = static_cast<uint32_t>(cores);
  CutRows(part, 1, 1);
  RequireFitsUb(platform, part.rope.tile_channels, UbBytes(part, sizes));
  const int64_t all_heads = part.rope.heads[0], all_tokens = part.rope.tokens;
  const int64_t largest =
      Clamp(platform.tuning.tile ? platform.tuning.tile : INT64_MAX, 1, row_plan::kLargestTile);
  const int64_t most_rows = std::min<int64_t>(largest / part.rope.tile_channels, kRmsNormTileRows);
  double best = Cycles(part, sizes, all_cores);
  Part trial = part;
  for (int64_t heads = std::min(all_heads, most_rows); heads > 0; --heads) {
    if (!IsEvenCut(all_heads, heads)) continue;
    for (int64_t tokens = 1; tokens <= std::min(all_tokens, most_rows / heads); ++tokens) {
      if (!IsEvenCut(all_tokens, tokens)) continue;
      CutRows(trial, tokens, heads);
      if (UbBytes(trial, sizes) > platform.ub_bytes) break;
      UseSpareUb(trial, sizes, platform);
      const double cycles = Cycles(trial, sizes, all_cores);
      if (cycles >= best) continue;
      best = cycles;
      part = trial;
    }
  }
  return best;
}

// Tries the splits of the cores that are near the ratio of the heads.
inline void ShareCores(Part& q, Part& k, int64_t cores, const rope_plan::Sizes& sizes,
                       const Platform& platform) {
  const int64_t even = cores * q.rope.heads[0] / std::max<int64_t>(q.rope.heads[0] + k.rope.heads[0], 1);
  double best = INFINITY;
  Part q_trial = q, k_trial = k;
  for (int64_t n = Clamp(even - 3, 1, cores - 1); n <= Clamp(even + 1, 1, cores - 1); ++n) {
    const double cycles =
        std::max(Cut(q_trial, n, cores, sizes, platform), Cut(k_trial, cores - n, cores, sizes, platform));
    if (cycles >= best) continue;
    best = cycles;
    q = q_trial;
    k = k_trial;
  }
}

inline NormRopeTiling Join(const Part& q, const Part& k, bool float_weights) {
  const RopeTiling& t = k.rope;
  return {q.rope,
          {t.heads[0], t.token_blocks, t.full_blocks, t.head_blocks, t.tile_tokens, t.tile_heads, t.plane,
           t.table_plane},
          q.norm,
          {1, VectorBytes(t), 1, VectorBytes(t)},
          {q.cores, k.cores},
          {q.sum_rows, k.sum_rows},
          {q.spreads_weight, k.spreads_weight},
          q.lends_buffer,
          float_weights};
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
  norm_rope_plan::Part parts[2];
  for (int tensor = 0; tensor < 2; ++tensor) {
    norm_rope_plan::Part& part = parts[tensor];
    part = norm_rope_plan::Describe(problem, tensor, dtypes, attrs, platform);
    part.rope.bypass_l2 = !part.norm.chunked && BypassesL2(platform, bytes);  // chunks are read again
  }
  plan.cores = std::max(2u, CoresFor(platform, bytes));
  norm_rope_plan::ShareCores(parts[0], parts[1], plan.cores, sizes, platform);
  plan.tiling = norm_rope_plan::Join(parts[0], parts[1], dtypes[at.q_weight] == "float32");
  if (at.backward) {
    plan.syncs_cores = true;
    plan.workspace_bytes = std::max<int64_t>(plan.cores * problem.head_dim, 1) * sizeof(float);
  }

  const RopeTiling& q = parts[0].rope;
  plan.summary = {{"buffers", q.buffers},         {"tile", q.tile_tokens * q.tile_heads * q.tile_channels},
                  {"tile_tokens", q.tile_tokens}, {"tile_heads", q.tile_heads},
                  {"q_cores", parts[0].cores},    {"tiles", q.tiles + parts[1].rope.tiles},
                  {"bypass_l2", q.bypass_l2}};
  return plan;
}

}  // namespace mco
