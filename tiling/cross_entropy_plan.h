// Tiling of the cross-entropy loss and its gradient. Each reads the logits once.
#pragma once

#include <limits>

#include "cross_entropy_shape.h"
#include "cross_entropy_tiling.h"
#include "row_plan.h"

namespace mco {
namespace cross_entropy_plan {

// The logits are input `first`, and the labels the next.
inline Plan<CrossEntropyTiling> Make(const Shapes& in, const DTypes& dtypes, size_t first, const Attrs& attrs,
                                     const row_plan::Needs& needs, const Platform& platform) {
  Plan<CrossEntropyTiling> plan = row_plan::Make<CrossEntropyTiling>(in[first], needs, platform);
  CrossEntropyTiling& t = plan.tiling;
  const LossOptions options(attrs);
  t.cut.bypass_l2 = BypassesL2(platform, row_plan::TrafficOf(in[first], needs));
  t.ignore_index = options.ignore_index;
  t.label_bytes = static_cast<uint32_t>(ElementBytes(dtypes[first + 1]));
  t.smoothing = options.smoothing;
  t.inverse_width = 1.0f / std::max<int64_t>(t.cut.width, 1);
  t.softcap = options.softcap;
  t.inverse_softcap = options.softcap > 0 ? 1 / options.softcap : 0;
  t.nan = std::numeric_limits<float>::quiet_NaN();
  for (auto& entry : plan.summary) {
    if (std::string(entry.first) == "bypass_l2") entry.second = t.cut.bypass_l2;
  }
  return plan;
}

}  // namespace cross_entropy_plan

inline Plan<CrossEntropyTiling> PlanCrossEntropy(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                                 const Platform& platform) {
  // The slots; then the losses, the merged peak, blocks, and an output queue that holds vectors only.
  const int64_t floats =
      3 * kSlotFloats + kBlockFloats + (1 + kBlockFloats + BuffersFor(platform)) * kMostTileRows;
  const row_plan::Needs needs{1, ElementBytes(dtypes[0]), 1, 0, 2, 0, 0, kSlotFloats, floats};
  Plan<CrossEntropyTiling> plan = cross_entropy_plan::Make(in, dtypes, 0, attrs, needs, platform);
  plan.tiling.cut.buffers.output_bytes = kMostTileRows * sizeof(float);
  return plan;
}

inline Plan<CrossEntropyTiling> PlanCrossEntropyGrad(const Shapes& in, const DTypes& dtypes,
                                                     const Attrs& attrs, const Platform& platform) {
  const int64_t size = ElementBytes(dtypes[1]), planes = attrs.Float("softcap") > 0 ? 2 : 1;
  const row_plan::Needs needs{1, size, 1, size, planes, 0, 1 + 3 * kBlockFloats, 0, 0};
  return cross_entropy_plan::Make(in, dtypes, 1, attrs, needs, platform);
}

}  // namespace mco
