#include "op_impl/linear_swiglu/cpu/linear_swiglu.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/scratch.h"

namespace mco {
namespace {

constexpr int64_t kFeatureStep = 16;

void RunPanels(const LinearSwigluArgs& args) {
  const LinearSwigluProblem& p = args.problem;
  const int64_t most_steps = (std::min(p.rows, kPanelTokens) + kTokenStep - 1) / kTokenStep;
  const Scratch packed(most_steps * kTokenStep * p.hidden);
  for (int64_t first = 0; first < p.rows; first += kPanelTokens) {
    const int64_t tokens = std::min(kPanelTokens, p.rows - first),
                  steps = (tokens + kTokenStep - 1) / kTokenStep;
    ParallelRanges(steps, 2 * kTokenStep * p.hidden * sizeof(float), 1,
                   [&](auto isa, int64_t begin, int64_t end) {
                     for (int64_t row = begin * kTokenStep; row < end * kTokenStep; row += kTokenStep) {
                       LinearSwigluPack<isa>(args, first + row, packed.data() + row * p.hidden);
                     }
                   });
    // Counted as the traffic that would take as long as a feature's multiplications.
    const int64_t feature_bytes = steps * kTokenStep * p.hidden / 2;
    ParallelRanges(p.features, feature_bytes, kPanelFeatures, [&](auto isa, int64_t begin, int64_t end) {
      const Scratch sums(2 * kPanelFeatures * kPanelTokens);
      for (int64_t feature = begin; feature < end; feature += kPanelFeatures) {
        LinearSwigluPanel<isa>(args, first, tokens, feature, std::min(kPanelFeatures, end - feature),
                               packed.data(), sums.data());
      }
    });
  }
}

void Run(const Launch& launch) {
  const LinearSwigluProblem p = DescribeLinearSwiglu(launch.shapes, launch.attrs);
  if (p.rows == 0) return;
  const LinearSwigluArgs args{
      p,
      ElementOf(launch.dtypes[0]),
      launch.inputs[0],
      {launch.inputs[1], launch.inputs[2]},
      {p.gate_bias ? launch.inputs[3] : nullptr, p.up_bias ? launch.inputs[4] : nullptr},
      launch.outputs[0]};
  if (p.rows > kFewTokens) return RunPanels(args);
  ParallelRanges(p.features, 2 * p.hidden * ElementBytes(launch.dtypes[0]), kFeatureStep,
                 [&](auto isa, int64_t begin, int64_t end) { LinearSwigluDots<isa>(args, begin, end); });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(LinearSwiglu, 1, mco::Run)
