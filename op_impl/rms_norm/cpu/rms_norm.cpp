#include "op_impl/rms_norm/cpu/rms_norm.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/scratch.h"
#include "tiling/rms_norm_shape.h"

namespace mco {
namespace {

// The weight's gradient is summed over fixed groups of rows, then over the groups in order.
// The groups depend on the row count alone, so the sum is the same with any number of threads.
constexpr int64_t kMinGroupRows = 32;
constexpr int64_t kMaxGroups = 128;

// Of every activation that a launch reads or writes, for one row.
int64_t RowBytes(const Launch& launch, bool backward) {
  const int64_t tensors = launch.shapes.size() - 1 + (backward ? 1 : launch.output_shapes.size());
  return tensors * launch.shapes[0].back() * ElementBytes(launch.dtypes[0]);
}

RmsNormArgs Describe(const Launch& launch, bool has_residual, bool backward) {
  RmsNormArgs args{};
  args.width = launch.shapes[0].back();
  args.eps = launch.attrs.Float("eps");
  args.element = ElementOf(launch.dtypes[0]);
  args.weight_element = ElementOf(launch.dtypes.back());
  args.stream = RowCount(launch.shapes[0]) * RowBytes(launch, backward) >= kStreamingBytes;
  void* const* input = launch.inputs;
  if (backward) args.dy = *input++;
  if (backward && has_residual) args.dsum = *input++;
  args.x = *input++;
  if (has_residual) args.residual = *input++;
  args.weight = *input;
  args.out = launch.outputs[0];
  if (has_residual && !backward) args.sum = launch.outputs[1];
  return args;
}

template <bool kResidual>
void Forward(const Launch& launch) {
  const RmsNormArgs args = Describe(launch, kResidual, false);
  if (args.width == 0) return;
  ParallelRanges(RowCount(launch.shapes[0]), RowBytes(launch, false), 1,
                 [&](auto isa, int64_t begin, int64_t end) { RmsNormRows<isa>(args, begin, end); });
}

template <bool kResidual>
void Backward(const Launch& launch) {
  const RmsNormArgs args = Describe(launch, kResidual, true);
  if (args.width == 0) return;
  const int64_t rows = RowCount(launch.shapes[0]), stride = WholeCacheLines(args.width);
  const int64_t group_rows = std::max(kMinGroupRows, (rows + kMaxGroups - 1) / kMaxGroups);
  const int64_t groups = (rows + group_rows - 1) / group_rows;
  const Scratch shares(groups * stride);
  const int64_t group_bytes = std::min(rows, group_rows) * RowBytes(launch, true);
  ParallelRanges(groups, group_bytes, 1, [&](auto isa, int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      float* share = shares.data() + group * stride;
      std::fill_n(share, stride, 0.0f);
      RmsNormGradRows<isa>(args, group * group_rows, std::min(rows, (group + 1) * group_rows), share);
    }
  });
  WithIsa(CurrentSettings().isa,
          [&](auto isa) { RmsNormAddShares<isa>(args, shares.data(), groups, stride, launch.outputs[1]); });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(RmsNorm, 1, mco::Forward<false>)
MCO_OPERATOR(RmsNormGrad, 2, mco::Backward<false>)
MCO_OPERATOR(AddRmsNorm, 2, mco::Forward<true>)
MCO_OPERATOR(AddRmsNormGrad, 2, mco::Backward<true>)
