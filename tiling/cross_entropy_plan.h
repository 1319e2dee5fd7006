// Tiling of the cross-entropy loss, of a softmax in parts, and of their gradients. Each reads the logits
// once.
#pragma once

#include <limits>

#include "cross_entropy_shape.h"
#include "cross_entropy_tiling.h"
#include "row_plan.h"
#include "softmax_part_shape.h"

namespace mco {
namespace cross_entropy_plan {

inline void Report(PlanBase& plan, const std::string& name, int64_t value) {
  for (auto& entry : plan.summary) {
    if (name == entry.first) entry.second = value;
  }
}

// The logits are input `first`, and the labels the next.
inline Plan<CrossEntropyTiling> Make(const Shapes& in, const DTypes& dtypes, size_t first,
                                     const SoftmaxOptions& options, const row_plan::Needs& needs,
                                     const Platform& platform) {
  Plan<CrossEntropyTiling> plan = row_plan::Make<CrossEntropyTiling>(in[first], needs, platform);
  CrossEntropyTiling& t = plan.tiling;
  t.cut.bypass_l2 = BypassesL2(platform, row_plan::TrafficOf(in[first], needs));
  t.ignore_index = options.ignore_index;
  t.start = options.start;
  t.vocabulary = options.Vocabulary(t.cut.width);
  t.label_bytes = static_cast<uint32_t>(ElementBytes(dtypes[first + 1]));
  t.with_entropy = options.FindsEntropy();
  t.smoothing = options.smoothing;
  t.inverse_vocabulary = 1.0f / std::max<int64_t>(t.vocabulary, 1);
  t.softcap = options.softcap;
  t.inverse_softcap = options.softcap > 0 ? 1 / options.softcap : 0;
  t.inverse_temperature = options.FindsEntropy() ? 1 / options.temperature : 1;
  t.nan = std::numeric_limits<float>::quiet_NaN();
  Report(plan, "bypass_l2", t.cut.bypass_l2);
  return plan;
}

// A chunk whose length is a multiple of this is reduced by four instructions, and another by up to a dozen.
constexpr int64_t kQuickChunk = kRepeatFloats * kBlockFloats * kBlockFloats;

inline void PreferQuickChunks(Plan<CrossEntropyTiling>& plan, const row_plan::Needs& needs,
                              const Platform& platform) {
  RowTiling& t = plan.tiling.cut;
  const int64_t columns = RoundDown(row_plan::Widest(needs, platform), kQuickChunk);
  if (t.chunks == 1 || columns == 0) return;
  t.chunks = DivideUp(t.width, columns);
  t.tile_columns = static_cast<uint32_t>(columns);
  t.plane = static_cast<uint32_t>(row_plan::Plane(needs, columns));
  t.buffers = row_plan::Buffers(needs, columns, platform);
  Report(plan, "tile", columns);
  Report(plan, "tiles", t.bands * t.chunks);
  Report(plan, "chunks", t.chunks);
}

inline Plan<CrossEntropyTiling> Forward(const Shapes& in, const DTypes& dtypes, const SoftmaxOptions& options,
                                        const Platform& platform) {
  // The slots; then the labels' logits, the probe, the merged peak, blocks, and an output queue that holds
  // vectors only.
  const int64_t floats =
      3 * kSlotFloats + kBlockFloats + (2 + kBlockFloats + BuffersFor(platform)) * kMostTileRows;
  const row_plan::Needs needs{1, ElementBytes(dtypes[0]), 1, 0, 2, 0, 0, kSlotFloats, floats};
  Plan<CrossEntropyTiling> plan = Make(in, dtypes, 0, options, needs, platform);
  PreferQuickChunks(plan, needs, platform);
  plan.tiling.cut.buffers.output_bytes = kMostTileRows * sizeof(float);
  return plan;
}

inline Plan<CrossEntropyTiling> Backward(const Shapes& in, const DTypes& dtypes, size_t first,
                                         const SoftmaxOptions& options, const Platform& platform) {
  const int64_t size = ElementBytes(dtypes[first]);
  const int64_t planes = options.softcap > 0 || options.FindsEntropy() ? 2 : 1;
  const row_plan::Needs needs{1, size, 1, size, planes, 0, 4 + 3 * kBlockFloats, 0, 0};
  return Make(in, dtypes, first, options, needs, platform);
}

}  // namespace cross_entropy_plan

inline Plan<CrossEntropyTiling> PlanCrossEntropy(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                                 const Platform& platform) {
  return cross_entropy_plan::Forward(in, dtypes, LossOptions(attrs), platform);
}

inline Plan<CrossEntropyTiling> PlanCrossEntropyGrad(const Shapes& in, const DTypes& dtypes,
                                                     const Attrs& attrs, const Platform& platform) {
  return cross_entropy_plan::Backward(in, dtypes, 1, LossOptions(attrs), platform);
}

inline Plan<CrossEntropyTiling> PlanSoftmaxPart(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                                const Platform& platform) {
  return cross_entropy_plan::Forward(in, dtypes, PartOptions(attrs), platform);
}

inline Plan<CrossEntropyTiling> PlanSoftmaxPartGrad(const Shapes& in, const DTypes& dtypes,
                                                    const Attrs& attrs, const Platform& platform) {
  return cross_entropy_plan::Backward(in, dtypes, 2, PartOptions(attrs), platform);
}

inline Plan<SoftmaxJoinTiling> PlanSoftmaxJoin(const Shapes& in, const DTypes&, const Attrs& attrs,
                                               const Platform& platform) {
  Plan<SoftmaxJoinTiling> plan;
  SoftmaxJoinTiling& t = plan.tiling;
  t.tokens = ElementCount(in[0]) / in[0][0];
  t.parts = in[0][0] / kPartRows;
  const row_plan::Needs needs{kPartRows, sizeof(float), 1, sizeof(float), 0, 0, 0, 0, 0};
  t.buffers = row_plan::Buffers(needs, kJoinedTokens, platform);
  t.with_entropy = attrs.Flag("with_entropy");
  t.smoothing = attrs.Float("label_smoothing");
  const int64_t tiles = DivideUp(t.tokens, kJoinedTokens);
  plan.cores =
      static_cast<uint32_t>(Clamp(tiles, 1, CoresFor(platform, ElementCount(in[0]) * sizeof(float))));
  plan.summary = {{"buffers", BuffersFor(platform)}, {"tile", kJoinedTokens}, {"tiles", tiles}};
  return plan;
}

}  // namespace mco
