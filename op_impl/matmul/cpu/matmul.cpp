#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/gemm.h"
#include "tiling/matmul_shape.h"

namespace mco {
namespace {

void Run(const Launch& launch) {
  const Element element = ElementOf(launch.dtypes[0]);
  const Matrix a{launch.inputs[0], element, launch.shapes[0].back(), launch.attrs.Flag("a_transposed")};
  const Matrix b{launch.inputs[1], element, launch.shapes[1].back(), launch.attrs.Flag("b_transposed")};
  const int64_t rows = RowCount(launch.output_shapes[0]), columns = launch.output_shapes[0].back();
  const int64_t depth = a.transposed ? RowCount(launch.shapes[0]) : a.stride;
  const ResultMatrix y{launch.outputs[0], element, columns, false};
  // With few rows, b is most of the traffic, and so becomes the first operand of y's transpose.
  if (rows <= gemm::kBlockColumns && rows < columns) {
    return Gemm({columns, rows, depth, {b.Transposed()}, a.Transposed()}, StoreTo(y.Transposed()));
  }
  Gemm({rows, columns, depth, {a}, b}, StoreTo(y));
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(Matmul, 1, mco::Run)
