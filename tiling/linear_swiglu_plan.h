// Tiling of the gated projection.
#pragma once

#include "linear_swiglu_shape.h"
#include "linear_swiglu_tiling.h"
#include "row_plan.h"

namespace mco {
namespace linear_swiglu_plan {

constexpr int64_t kFractal = 16;  // the cube's rows and columns come in multiples of this
// The tile that the vendor recommends. Its float32 sums fill L0C.
constexpr int64_t kTallest = 128, kWidest = 256;
// Matmul counts the elements of a tile's operands in 32 bits.
constexpr int64_t kLongestHidden = INT32_MAX / kWidest;

// The width that leaves the busiest cube least to load. A narrower tile reads x more often.
inline int64_t TileColumns(const LinearSwigluTiling& t, int64_t cubes) {
  int64_t best = kWidest, least = INT64_MAX;
  for (int64_t columns = kWidest; columns > 0; columns -= kFractal) {
    const int64_t rounds = DivideUp(t.tiles_down * DivideUp(t.features, columns), cubes);
    const int64_t cost = rounds * (t.tile_rows + columns);
    if (cost >= least) continue;
    least = cost;
    best = columns;
  }
  return best;
}

// Sets how a TCubeTiling's operands pass through L1: in two buffers each, by as few rows of copies as fit.
// CANN's planner leaves a third of L1 empty. The vendor's own tuning fills all of it, which only a kernel
// without vector cores may do: their messages take the last bytes.
template <class CubeTiling>
void StageInL1(CubeTiling& cube, const LinearSwigluTiling& t, int64_t size) {
  const int64_t kL1Bytes = 512 * 1024 - 256, kBlockRowBytes = 128, kLongestStep = 8;
  const int64_t hidden = std::max<int64_t>(t.hidden, 1);
  const int64_t depth = std::min(kBlockRowBytes / size, RoundUp(hidden, kFractal)),
                blocks = DivideUp(hidden, depth);
  cube.baseK = static_cast<int32_t>(depth);
  cube.stepM = cube.stepN = 1;
  int64_t fewest = INT64_MAX;
  for (int32_t a = 1; a <= std::min(blocks, kLongestStep); a *= 2) {
    for (int32_t b = 1; b <= std::min(blocks, kLongestStep); b *= 2) {
      const int64_t bytes = 2 * (a * t.tile_rows + b * t.tile_columns) * depth * size;
      const int64_t rows = t.tile_rows * DivideUp(blocks, a) + t.tile_columns * DivideUp(blocks, b);
      if (bytes > kL1Bytes || rows >= fewest) continue;
      fewest = rows;
      cube.stepKa = a;
      cube.stepKb = b;
      cube.shareL1Size = static_cast<int32_t>(bytes);
    }
  }
  cube.depthA1 = 2 * cube.stepKa;
  cube.depthB1 = 2 * cube.stepKb;
}

}  // namespace linear_swiglu_plan

// `cores` counts vector cores, two for each cube.
inline Plan<LinearSwigluTiling> PlanLinearSwiglu(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                                 const Platform& platform) {
  namespace own = linear_swiglu_plan;
  const LinearSwigluProblem problem = DescribeLinearSwiglu(in, attrs);
  if (problem.hidden > own::kLongestHidden) {
    RefuseShape("x", in[0], "a last axis of at most " + Text(own::kLongestHidden) + " for the cube unit");
  }
  const int64_t size = ElementBytes(dtypes[0]), wide = sizeof(float),
                rows = std::max<int64_t>(problem.rows, 1);
  const int64_t cubes =
      std::max<int64_t>((platform.tuning.cores ? platform.tuning.cores : platform.cores) / 2, 1);

  Plan<LinearSwigluTiling> plan;
  LinearSwigluTiling& t = plan.tiling;
  t.rows = problem.rows;
  t.hidden = problem.hidden;
  t.features = problem.features;
  t.gate_bias = problem.gate_bias;
  t.up_bias = problem.up_bias;
  t.tile_rows = static_cast<uint32_t>(RoundUp(DivideUp(rows, DivideUp(rows, own::kTallest)), own::kFractal));
  t.tiles_down = DivideUp(t.rows, t.tile_rows);
  t.tile_columns = static_cast<uint32_t>(own::TileColumns(t, cubes));
  t.tiles_across = DivideUp(t.features, t.tile_columns);
  t.tiles = t.tiles_down * t.tiles_across;
  t.group =
      std::max<int64_t>(platform.l2_bytes / 4 / (t.tile_rows * std::max<int64_t>(t.hidden, 1) * size), 1);
  t.cubes = static_cast<uint32_t>(Clamp(t.tiles, 1, cubes));
  t.pitch = static_cast<uint32_t>(RoundUp(t.tile_columns, kRepeatFloats));

  // The vector cores mostly wait for the cube, so a modest slice will do. Matmul keeps its messages in UB
  // too.
  const int64_t kSlice = 4096, kMatmulFloats = 256;
  const row_plan::Needs needs{2, wide, 1, size, 2, 2, 0, 0, kMatmulFloats};
  t.slice_rows = static_cast<uint32_t>(
      Clamp((platform.tuning.tile ? platform.tuning.tile : kSlice) / t.pitch, 1, t.tile_rows));
  const int64_t slice = t.slice_rows * t.pitch;
  RequireFitsUb(platform, slice, row_plan::UbBytes(needs, t.slice_rows, t.pitch, platform));
  t.plane = static_cast<uint32_t>(row_plan::Plane(needs, slice));
  t.buffers = row_plan::Buffers(needs, slice, platform);

  plan.cores = 2 * t.cubes;
  plan.workspace_bytes = wide * plan.cores * 2 * t.tile_rows * t.pitch;
  plan.summary = {{"buffers", BuffersFor(platform)},
                  {"tile", slice},
                  {"tile_rows", t.tile_rows},
                  {"tile_columns", t.tile_columns},
                  {"tiles", t.tiles}};
  return plan;
}

}  // namespace mco
