#include "op_impl/linear_swiglu/cpu/linear_swiglu.h"

#include "op_impl/common/aot/operator.h"
#include "tiling/linear_swiglu_shape.h"

namespace mco {
namespace {

// It computes y's transpose, so that the weights are the operand that is fetched ahead.
void Run(const Launch& launch) {
  const LinearSwigluProblem p = DescribeLinearSwiglu(launch.shapes, launch.attrs);
  const Element element = ElementOf(launch.dtypes[0]);
  const auto input = [&](size_t i) {
    return Matrix{launch.inputs[i], ElementOf(launch.dtypes[i]), p.hidden, false};
  };
  const LinearSwigluBiases biases{
      element, {p.gate_bias ? launch.inputs[3] : nullptr, p.up_bias ? launch.inputs[4] : nullptr}};
  const Epilogue store = StoreTo({launch.outputs[0], element, p.features, true});
  Gemm({p.features, p.rows, p.hidden, {input(1), input(2)}, input(0).Transposed(), 2}, [&](const Sums& sums) {
    WithIsa(CurrentSettings().isa, [&](auto isa) { LinearSwigluActivate<isa>(sums, biases); });
    store(sums);
  });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(LinearSwiglu, 1, mco::Run)
MCO_OPERATOR(LinearSwigluMixed, 1, mco::Run)
