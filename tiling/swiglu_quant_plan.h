// Tiling of SwiGLU with INT8 quantisation.
#pragma once

#include "row_plan.h"
#include "swiglu_quant_shape.h"
#include "swiglu_quant_tiling.h"

namespace mco {

inline Plan<SwigluQuantTiling> PlanSwigluQuant(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                               const Platform& platform) {
  const int64_t kShortestChunk = 2048;  // below this, computing y twice costs less than so many instructions
  const bool smoothed = attrs.Flag("smoothed");
  const int64_t width = in[0].back();
  row_plan::Needs needs{2, ElementBytes(dtypes[0]), 1, 1, 2, smoothed, 3 + kBlockFloats, 0, kBlockFloats};

  // If a row is too wide for one tile, its y may still fit whole, in place of y's plane.
  row_plan::Needs keeping = needs;
  keeping.planes -= 1;
  keeping.other_floats += RoundUp(width, kRepeatFloats);
  const int64_t chunk = std::max<int64_t>(kShortestChunk, platform.tuning.tile);
  const bool keeps = width > row_plan::Widest(needs, platform) &&
                     row_plan::UbBytes(keeping, 1, chunk, platform) <= platform.ub_bytes;

  Plan<SwigluQuantTiling> plan = row_plan::Make<SwigluQuantTiling>(in[0], keeps ? keeping : needs, platform);
  plan.tiling.smoothed = smoothed;
  plan.tiling.kept = keeps ? static_cast<uint32_t>(RoundUp(width, kRepeatFloats)) : 0;
  plan.summary.emplace_back("kept", plan.tiling.kept);
  return plan;
}

}  // namespace mco
