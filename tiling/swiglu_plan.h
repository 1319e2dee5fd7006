// Tiling of SwiGLU and its gradient.
#pragma once

#include "plan.h"
#include "swiglu_shape.h"
#include "swiglu_tiling.h"

namespace mco {
namespace swiglu_plan {

struct Planes {
  int64_t inputs;
  int64_t scratch;
  int64_t outputs;
};

// Picks the tile's rows and columns, at most `most` elements with padding, for the least work on the
// busiest core. Rows are cut at multiples of `unit`.
inline void Cut(SwigluTiling& t, int64_t most, int64_t unit, int64_t cores) {
  const int64_t kTileOverhead = 1024;  // the fixed cost of a tile's instructions, in elements
  const int64_t kCandidates = 64;
  const int64_t fewest_across = DivideUp(t.width, most);
  int64_t best = INT64_MAX;
  for (int64_t i = 0; i < kCandidates; ++i) {
    // A single row is shared out in whole rounds of the cores.
    const int64_t across = t.rows == 1 ? RoundUp(fewest_across, cores) + i * cores : fewest_across + i;
    const int64_t columns =
        std::min(RoundUp(DivideUp(t.width, across), unit), RoundUp(t.width, kRowAlignment));
    if (columns > most) continue;
    const int64_t tiles_across = DivideUp(t.width, columns);
    const int64_t rounds = DivideUp(DivideUp(t.rows, most / columns) * tiles_across, cores);
    const int64_t rows = DivideUp(t.rows, rounds * cores / tiles_across);
    const int64_t cost = rounds * (rows * columns + kTileOverhead);
    if (cost >= best) continue;
    best = cost;
    t.tile_rows = static_cast<uint32_t>(rows);
    t.tile_columns = static_cast<uint32_t>(columns);
    t.tiles_across = tiles_across;
    t.tiles = DivideUp(t.rows, rows) * tiles_across;
  }
}

inline Plan<SwigluTiling> Make(const SwigluProblem& problem, const std::string& dtype, const Planes& planes,
                               const Platform& platform) {
  const int64_t size = ElementBytes(dtype), wide = sizeof(float);
  const int64_t bytes = problem.rows * problem.width * (planes.inputs + planes.outputs) * size;

  Plan<SwigluTiling> plan;
  SwigluTiling& t = plan.tiling;
  t.rows = problem.rows;
  t.width = problem.width;
  t.gate_pitch = (problem.form == SwigluForm::kHalves ? 2 : 1) * problem.width;
  t.buffers = BuffersFor(platform);
  t.interleaved = problem.form == SwigluForm::kInterleaved;
  t.bypass_l2 = BypassesL2(platform, bytes);

  const bool gathers = t.interleaved && planes.outputs == 2 && size == wide;
  const int64_t per_element = t.buffers * (planes.inputs + planes.outputs) * size + planes.scratch * wide;
  const int64_t unit = 512 / size;  // copies are fastest from 512-byte boundaries
  const int64_t most = LargestTile(platform, unit, [&](int64_t tile) {
    return PlaneFor(tile) * per_element + (gathers ? 2 * kPairOffsets * wide : 0);
  });
  const int64_t cores = CoresFor(platform, bytes);
  if (bytes > 0) Cut(t, most, unit, cores);
  t.plane = static_cast<uint32_t>(PlaneFor(t.tile_rows * t.tile_columns));

  plan.cores = static_cast<uint32_t>(Clamp(t.tiles, 1, cores));
  plan.summary = {{"buffers", t.buffers},
                  {"tile", t.tile_rows * t.tile_columns},
                  {"tile_rows", t.tile_rows},
                  {"tiles", t.tiles},
                  {"bypass_l2", t.bypass_l2}};
  return plan;
}

inline Planes Forward() { return {kSwigluInputs, kSwigluScratch, kSwigluOutputs}; }
inline Planes Backward() { return {kSwigluGradInputs, kSwigluGradScratch, kSwigluGradOutputs}; }

}  // namespace swiglu_plan

inline Plan<SwigluTiling> PlanSwiglu(const Shapes& in, const DTypes& dtypes, const Attrs&,
                                     const Platform& platform) {
  return swiglu_plan::Make(DescribeSwiglu(in[0]), dtypes[0], swiglu_plan::Forward(), platform);
}

inline Plan<SwigluTiling> PlanSwigluGrad(const Shapes& in, const DTypes& dtypes, const Attrs&,
                                         const Platform& platform) {
  return swiglu_plan::Make(DescribeSwiglu(in[1]), dtypes[0], swiglu_plan::Backward(), platform);
}

inline Plan<SwigluTiling> PlanSwigluPacked(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                           const Platform& platform) {
  return swiglu_plan::Make(DescribeSwigluPacked(in[0], attrs), dtypes[0], swiglu_plan::Forward(), platform);
}

inline Plan<SwigluTiling> PlanSwigluPackedGrad(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                               const Platform& platform) {
  return swiglu_plan::Make(DescribeSwigluPacked(in[1], attrs), dtypes[0], swiglu_plan::Backward(), platform);
}

}  // namespace mco
