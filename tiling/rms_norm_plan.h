// Tiling of RMSNorm and its gradient, with and without the residual.
#pragma once

#include <cmath>

#include "rms_norm_shape.h"
#include "rms_norm_tiling.h"
#include "row_plan.h"

namespace mco {
namespace rms_norm_plan {

// Spare buffers are given up if a whole row then fits, which saves reading it twice.
inline Platform FittedTo(int64_t width, const row_plan::Needs& needs, const Platform& given) {
  if (given.tuning.buffers || given.tuning.tile || width <= row_plan::Widest(needs, given)) return given;
  Platform lean = given;
  lean.tuning.buffers = 1;
  return width <= row_plan::Widest(needs, lean) ? lean : given;
}

inline bool IsHeadSized(int64_t width) { return width == kBankFloats || width == 2 * kBankFloats; }

// The floats that RowScales reserves for each row.
inline int64_t RowVectors(bool head_sized) { return kRmsNormSaved + 8 + (head_sized ? 2 : 1) * kBlockFloats; }

// What RmsNormRows reserves: its planes, the weight, and its values per row.
inline row_plan::Needs Shared(const Shape& x, const std::string& dtype, int64_t inputs, int64_t outputs) {
  const int64_t size = ElementBytes(dtype);
  return {inputs, size, outputs, size, kRmsNormPlanes, 1, RowVectors(IsHeadSized(x.back())), 0, 0};
}

inline NormConstants Constants(int64_t width, float eps, bool chunked) {
  NormConstants c = NormConstants();
  c.eps = eps;
  c.width = static_cast<float>(std::max<int64_t>(width, 1));
  c.inverse_width = static_cast<float>(1.0 / std::max<int64_t>(width, 1));
  c.least_peak = std::ldexp(1.0f, eps > 0 ? std::ilogb(eps) / 2 : -126);
  c.chunked = chunked;
  c.head_sized = !chunked && IsHeadSized(width);
  return c;
}

inline Plan<RmsNormTiling> Make(const Shape& x, float eps, const row_plan::Needs& needs,
                                const Platform& platform) {
  Plan<RmsNormTiling> plan =
      row_plan::Make<RmsNormTiling>(x, needs, FittedTo(x.back(), needs, platform), kRmsNormTileRows);
  RmsNormTiling& t = plan.tiling;
  if (t.cut.width == 0) t.cut.bands = 0;
  t.norm = Constants(t.cut.width, eps, t.cut.chunks > 1);
  return plan;
}

inline bool VectorPipeLimits(const row_plan::Needs& needs) {
  return needs.inputs == 2 && needs.input_size == 2;
}

// With two 16-bit inputs the vector pipe is the limit, and it gains more from taller tiles than from spare
// buffers: the next tile already loads while this one is in its planes. A few rows keep the spares, unless
// that would cut them in other places and so change their results.
inline Platform ForGradient(const Shape& x, const row_plan::Needs& needs, const Platform& given) {
  if (!VectorPipeLimits(needs) || given.tuning.buffers) return given;
  const int64_t kFewRows = 8;
  Platform lean = given;
  lean.tuning.buffers = 1;
  const bool same_cut =
      DivideUp(x.back(), row_plan::Widest(needs, lean)) == DivideUp(x.back(), row_plan::Widest(needs, given));
  return RowCount(x) <= kFewRows && same_cut ? given : lean;
}

}  // namespace rms_norm_plan

// With the residual too: there is one more input, and one more output.
inline Plan<RmsNormTiling> PlanRmsNorm(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                       const Platform& platform) {
  const int64_t tensors = in.size() - 1;
  return rms_norm_plan::Make(in[0], attrs.Float("eps"),
                             rms_norm_plan::Shared(in[0], dtypes[0], tensors, tensors), platform);
}

inline Plan<RmsNormTiling> PlanRmsNormGrad(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                           const Platform& given) {
  row_plan::Needs needs = rms_norm_plan::Shared(in[0], dtypes[0], in.size() - 1, 1);
  needs.planes = kRmsNormGradPlanes;
  needs.column_vectors += 1;  // the running sum of dweight
  needs.row_vectors += 2;     // and of g x
  needs.least_plane =
      std::max(given.cores, given.tuning.cores) * kRepeatFloats;  // a strip of every core's sums
  const Platform platform = rms_norm_plan::ForGradient(in[0], needs, given);
  Plan<RmsNormTiling> plan = rms_norm_plan::Make(in[0], attrs.Float("eps"), needs, platform);

  plan.syncs_cores = true;
  const RowTiling& cut = plan.tiling.cut;
  plan.tiling.long_rows = rms_norm_plan::VectorPipeLimits(needs) && cut.chunks == 1 && cut.width >= kLongRow;
  const int64_t share = RoundUp(DivideUp(cut.width, plan.cores), kRepeatFloats);
  plan.tiling.strip =
      static_cast<uint32_t>(Clamp(share, kRepeatFloats, RoundDown(cut.plane / plan.cores, kRepeatFloats)));
  const int64_t saved = cut.chunks > 1 ? cut.bands * kRmsNormSaved * cut.lanes : 0;
  plan.workspace_bytes = std::max<int64_t>(plan.cores * cut.width + saved, 1) * 4;
  return plan;
}

template <Planner<RmsNormTiling> kPlain>
Plan<RmsNormTiling> WithOffset(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                               const Platform& platform) {
  Plan<RmsNormTiling> plan = kPlain(in, dtypes, attrs, platform);
  plan.tiling.norm.offset = attrs.Float("offset");
  return plan;
}

}  // namespace mco
