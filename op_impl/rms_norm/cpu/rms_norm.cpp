#include "op_impl/rms_norm/cpu/rms_norm.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/scratch.h"
#include "tiling/rms_norm_shape.h"

namespace mco {
namespace {

constexpr int64_t kMinGroupRows = 32;

// Of every activation that a launch reads or writes, for one row.
int64_t RowBytes(const Launch& launch, bool backward) {
  const int64_t tensors = launch.shapes.size() - 1 + (backward ? 1 : launch.output_shapes.size());
  return tensors * launch.shapes[0].back() * ElementBytes(launch.dtypes[0]);
}

// Also fills `factors`.
RmsNormArgs Prepare(const Launch& launch, bool has_residual, bool backward, bool has_offset,
                    const Scratch& factors) {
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
  args.factors = factors.data();
  args.out = launch.outputs[0];
  if (has_residual && !backward) args.sum = launch.outputs[1];
  const float offset = has_offset ? launch.attrs.Float("offset") : 0;
  WithIsa(CurrentSettings().isa,
          [&](auto isa) { RmsNormFactors<isa>(args, *input, offset, factors.data()); });
  return args;
}

template <bool kResidual, bool kOffset>
void Forward(const Launch& launch) {
  const Scratch factors(PaddedWidth(launch.shapes[0].back()));
  const RmsNormArgs args = Prepare(launch, kResidual, false, kOffset, factors);
  if (args.width == 0) return;
  ParallelRanges(RowCount(launch.shapes[0]), RowBytes(launch, false), 1,
                 [&](auto isa, int64_t begin, int64_t end) { RmsNormRows<isa>(args, begin, end); });
}

template <bool kResidual, bool kOffset>
void Backward(const Launch& launch) {
  const Scratch factors(PaddedWidth(launch.shapes[0].back()));
  const RmsNormArgs args = Prepare(launch, kResidual, true, kOffset, factors);
  if (args.width == 0) return;
  const int64_t rows = RowCount(launch.shapes[0]), stride = PaddedWidth(launch.shapes[0].back());
  const int64_t group_rows = GroupSize(rows, kMinGroupRows);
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

MCO_OPERATOR(RmsNorm, 1, (mco::Forward<false, false>))
MCO_OPERATOR(RmsNormGrad, 2, (mco::Backward<false, false>))
MCO_OPERATOR(AddRmsNorm, 2, (mco::Forward<true, false>))
MCO_OPERATOR(AddRmsNormGrad, 2, (mco::Backward<true, false>))
MCO_OPERATOR(RmsNormOffset, 1, (mco::Forward<false, true>))
MCO_OPERATOR(RmsNormOffsetGrad, 2, (mco::Backward<false, true>))
MCO_OPERATOR(AddRmsNormOffset, 2, (mco::Forward<true, true>))
MCO_OPERATOR(AddRmsNormOffsetGrad, 2, (mco::Backward<true, true>))
