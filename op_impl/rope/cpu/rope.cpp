#include "op_impl/rope/cpu/rope.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/scratch.h"
#include "op_impl/rope/warning.h"

namespace mco {
namespace {

int64_t TableRow(const RopeProblem& p, const void* positions, bool wide, int64_t token) {
  const int64_t index = token / p.inner * p.index_outer_stride + token % p.inner * p.index_inner_stride;
  if (!p.lookup) return index;
  const int64_t position =
      wide ? static_cast<const int64_t*>(positions)[index] : static_cast<const int32_t*>(positions)[index];
  if (0 <= position && position < p.table_rows) return position;
  WarnOfBadPosition(position, p.table_rows);
  return -1;
}

void Run(const Launch& launch) {
  const RopeProblem p = DescribeRope(launch.shapes, launch.attrs);
  const size_t tensors = launch.output_shapes.size();
  const int64_t tokens = p.outer * p.inner;
  const int64_t token_bytes = 2 * (p.heads[0] + p.heads[1]) * p.head_dim * ElementBytes(launch.dtypes[0]);
  if (token_bytes == 0) return;
  const RopeArgs args{p,
                      ElementOf(launch.dtypes[0]),
                      ElementOf(launch.dtypes[tensors]),
                      tokens * token_bytes >= kStreamingBytes,
                      launch.inputs[tensors],
                      launch.inputs[tensors + 1],
                      {launch.inputs[0], launch.inputs[tensors - 1]},
                      {launch.outputs[0], launch.outputs[tensors - 1]}};
  const void* positions = launch.inputs[tensors + 2];
  const bool wide = launch.dtypes.back() == "int64";

  ParallelRanges(tokens, token_bytes, p.heads_outside ? kRopeBlock : 1,
                 [&](auto isa, int64_t begin, int64_t end) {
                   const Scratch factors(2 * std::min(kRopeBlock, end - begin) * p.rotary_dim);
                   for (int64_t first = begin; first < end; first += kRopeBlock) {
                     const int64_t count = std::min(kRopeBlock, end - first);
                     int64_t rows[kRopeBlock];
                     for (int64_t i = 0; i < count; ++i) rows[i] = TableRow(p, positions, wide, first + i);
                     RopeBlock<isa>(args, {first, count, rows, factors.data()});
                   }
                 });
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(Rope, 1, mco::Run)
MCO_OPERATOR(RopeQk, 2, mco::Run)
