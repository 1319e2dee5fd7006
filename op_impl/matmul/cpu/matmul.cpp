#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/gemm.h"
#include "tiling/matmul_shape.h"

namespace mco {
namespace {

void Multiply(const Launch& launch, bool a_transposed, bool b_transposed, const Terms& terms) {
  const Matrix a{launch.inputs[0], ElementOf(launch.dtypes[0]), launch.shapes[0].back(), a_transposed};
  const Matrix b{launch.inputs[1], ElementOf(launch.dtypes[1]), launch.shapes[1].back(), b_transposed};
  const int64_t rows = RowCount(launch.output_shapes[0]), columns = launch.output_shapes[0].back();
  const int64_t depth = a.transposed ? RowCount(launch.shapes[0]) : a.stride;
  const ResultMatrix y{launch.outputs[0], a.element, columns, false};
  // With few rows, b is most of the traffic, and so becomes the first operand of y's transpose.
  if (rows <= gemm::kBlockColumns && rows < columns) {
    return Gemm({columns, rows, depth, {b.Transposed()}, a.Transposed()}, StoreTo(y.Transposed(), terms));
  }
  Gemm({rows, columns, depth, {a}, b}, StoreTo(y, terms));
}

void RunMatmul(const Launch& launch) {
  Multiply(launch, launch.attrs.Flag("a_transposed"), launch.attrs.Flag("b_transposed"), {});
}

void RunLinear(const Launch& launch) {
  const auto input = [&](size_t i, const char* flag) {
    return launch.attrs.Flag(flag) ? launch.inputs[i] : nullptr;
  };
  Multiply(launch, false, true,
           {launch.attrs.Float("scale"), input(2, "has_bias"), ElementOf(launch.dtypes[2]),
            input(3, "has_addend")});
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(Matmul, 1, mco::RunMatmul)
MCO_OPERATOR(Linear, 1, mco::RunLinear)
