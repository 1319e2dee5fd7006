// Tiling of the gated operators and their gradients.
#pragma once

#include "swiglu_shape.h"
#include "swiglu_tiling.h"
#include "tile_search.h"

namespace mco {
namespace swiglu_plan {

// What a kernel needs for a tile.
struct Work {
  int64_t inputs;  // planes
  int64_t scratch;
  int64_t outputs;
  double instructions;  // on the vector pipe
  double cycles;        // of all of them, for each repeat
  bool selects;         // by two bits for each element
};

inline Work WorkOf(Activation activation, bool backward) {
  const bool clamped = activation == Activation::kClamped, gelu = activation == Activation::kGelu;
  // The instructions that an activation adds to SwiGLU's take about one cycle for each repeat.
  const double more = backward ? (clamped || gelu ? 8 : 0) : (clamped ? 4 : gelu ? 3 : 0);
  if (!backward) return {kSwigluInputs, kSwigluScratch, kSwigluOutputs, 7 + more, 10 + more, false};
  return {kSwigluGradInputs, kSwigluGradScratch + gelu, kSwigluGradOutputs, 15 + more, 19 + more, clamped};
}

// With Select, the bits of a plane fill whole blocks.
inline int64_t PlaneOf(int64_t tile, const Work& work) {
  return work.selects ? RoundUp(std::max<int64_t>(tile, 1), 8 * kBlockBytes) : PlaneFor(tile);
}

inline TileCost CostOf(const SwigluTiling& t, const Work& work, int64_t size) {
  const double moves = t.interleaved ? static_cast<double>(work.outputs) : 0;  // unzipping, and zipping
  const double elements = static_cast<double>(t.tile_rows) * t.tile_columns;
  return {static_cast<int64_t>(elements),
          work.instructions + 2 * moves,
          (work.cycles + 2 * moves * size) * elements / kRepeatFloats,
          elements * work.inputs * size,
          elements * work.outputs * size,
          static_cast<double>(t.tile_columns * size),
          elements * work.inputs * size,
          1};
}

// Offers tiles of at most `most` elements, with rows cut evenly at multiples of `unit`. Returns the cores.
inline uint32_t Cut(SwigluTiling& t, const Work& work, int64_t size, int64_t most, int64_t unit,
                    const Platform& platform) {
  const int64_t bytes = t.rows * t.width * size, units = DivideUp(t.width, unit);
  TileSearch search(platform, work.inputs * bytes, work.outputs * bytes, true);
  SwigluTiling trial = t;
  const bool exact = platform.tuning.tile != 0 && t.rows == 1;
  for (int64_t piece = std::min(units, most / unit); piece > 0; piece = exact ? 0 : piece - 1) {
    if (!exact && !IsEvenCut(units, piece)) continue;
    const int64_t columns = std::min(piece * unit, RoundUp(t.width, kRowAlignment));
    trial.tile_columns = static_cast<uint32_t>(columns);
    trial.tiles_across = DivideUp(t.width, columns);
    for (int64_t rows = std::min(t.rows, most / columns); rows > 0; rows -= DivideUp(unit, columns)) {
      trial.tile_rows = static_cast<uint32_t>(rows);
      trial.tiles = DivideUp(t.rows, rows) * trial.tiles_across;
      if (search.Offer(trial.tiles, CostOf(trial, work, size))) t = trial;
    }
  }
  t.lead = search.Lead(t.tiles, CostOf(t, work, size));
  return search.cores();
}

inline Plan<SwigluTiling> Make(const SwigluProblem& problem, const std::string& dtype, const Work& work,
                               const Platform& platform) {
  const int64_t size = ElementBytes(dtype), wide = sizeof(float);
  const int64_t bytes = problem.rows * problem.width * (work.inputs + work.outputs) * size;

  Plan<SwigluTiling> plan;
  SwigluTiling& t = plan.tiling;
  t.rows = problem.rows;
  t.width = problem.width;
  t.gate_pitch = (problem.form == SwigluForm::kHalves ? 2 : 1) * problem.width;
  t.interleaved = problem.form == SwigluForm::kInterleaved;
  // Where the vector pipe is the limit, larger tiles gain more than second buffers: the next tile already
  // loads while this one is in its planes.
  const bool lean = work.outputs == 2 && size < wide && (t.interleaved || work.instructions > 20);
  t.buffers = lean && !platform.tuning.buffers ? 1 : BuffersFor(platform);
  t.bypass_l2 = BypassesL2(platform, bytes);

  const bool gathers = t.interleaved && work.outputs == 2 && size == wide;
  const int64_t per_element = t.buffers * (work.inputs + work.outputs) * size + work.scratch * wide;
  const int64_t kSelectBytes = 8 * 1024;  // that Select borrows
  const int64_t masks = t.interleaved && dtype == "bfloat16" ? kBlockBytes : 0;
  const int64_t other_bytes = masks + ((work.outputs == 2) * kRepeatFloats + gathers * kPairOffsets) * wide;
  // Copies are fastest from 512-byte boundaries.
  const int64_t unit = platform.tuning.tile % (512 / size) == 0 ? 512 / size : kRowAlignment;
  const int64_t most = LargestTile(platform, unit, [&](int64_t tile) {
    const int64_t plane = PlaneOf(tile, work), bits = RoundUp(plane / 4 + kBlockBytes, kRepeatFloats * wide);
    return plane * per_element + other_bytes + (work.selects ? bits + kSelectBytes : 0);
  });
  if (bytes > 0) plan.cores = Cut(t, work, size, most, unit, platform);
  t.plane = static_cast<uint32_t>(PlaneOf(t.tile_rows * t.tile_columns, work));

  plan.summary = {{"buffers", t.buffers},
                  {"tile", t.tile_rows * t.tile_columns},
                  {"tile_rows", t.tile_rows},
                  {"tiles", t.tiles},
                  {"bypass_l2", t.bypass_l2}};
  return plan;
}

}  // namespace swiglu_plan

template <Activation kActivation, bool kBackward>
Plan<SwigluTiling> PlanGated(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                             const Platform& platform) {
  Plan<SwigluTiling> plan = swiglu_plan::Make(DescribeGated(in, attrs, kBackward), dtypes[0],
                                              swiglu_plan::WorkOf(kActivation, kBackward), platform);
  plan.tiling.clamping = ClampingOf(kActivation, attrs);
  return plan;
}

// Each serves the packed forms too.
inline Plan<SwigluTiling> PlanSwiglu(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                     const Platform& platform) {
  return PlanGated<Activation::kSilu, false>(in, dtypes, attrs, platform);
}

inline Plan<SwigluTiling> PlanSwigluGrad(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                         const Platform& platform) {
  return PlanGated<Activation::kSilu, true>(in, dtypes, attrs, platform);
}

inline Plan<SwigluTiling> PlanSwigluClamped(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                            const Platform& platform) {
  return PlanGated<Activation::kClamped, false>(in, dtypes, attrs, platform);
}

inline Plan<SwigluTiling> PlanSwigluClampedGrad(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                                const Platform& platform) {
  return PlanGated<Activation::kClamped, true>(in, dtypes, attrs, platform);
}

inline Plan<SwigluTiling> PlanGeglu(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                    const Platform& platform) {
  return PlanGated<Activation::kGelu, false>(in, dtypes, attrs, platform);
}

inline Plan<SwigluTiling> PlanGegluGrad(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                        const Platform& platform) {
  return PlanGated<Activation::kGelu, true>(in, dtypes, attrs, platform);
}

}  // namespace mco
