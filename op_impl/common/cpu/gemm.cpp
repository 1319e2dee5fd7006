#include "op_impl/common/cpu/gemm.h"

#include "op_impl/common/cpu/parallel.h"
#include "op_impl/common/cpu/scratch.h"
#include "tiling/plan.h"

namespace mco {
namespace {

using namespace gemm;

// Where piece `index` of `pieces` starts, when `length` is cut evenly at multiples of `step`.
int64_t Start(int64_t index, int64_t pieces, int64_t length, int64_t step) {
  return std::min(length, index * DivideUp(length, step) / pieces * step);
}

void MultiplyBlocks(const Product& p, const Epilogue& epilogue) {
  const int threads = ThreadsForProducts(p.factors * p.rows * p.columns * p.depth);
  int64_t down = DivideUp(p.rows, kBlockRows / p.factors), across = DivideUp(p.columns, kBlockColumns);
  // Every thread gets as many blocks, as far as the product can be cut.
  while (down * across % threads != 0 && down < p.rows / kGroupRows) ++down;
  while (down * across < threads && across < p.columns / kColumnStep) ++across;

  ParallelTasks(down * across, threads, [&](auto isa, int64_t task) {
    const int64_t i = task / across, j = task % across;
    const int64_t row = Start(i, down, p.rows, kRowStep), column = Start(j, across, p.columns, kColumnStep);
    const Block block{row, column, Start(i + 1, down, p.rows, kRowStep) - row,
                      Start(j + 1, across, p.columns, kColumnStep) - column};
    const Scratch packed(kPackedFloats), sums(p.factors * RoundUp(block.rows, kGroupRows) * kStride);
    Multiply<isa>(p, block, packed.data(), sums.data(), epilogue);
  });
}

}  // namespace

void Gemm(const Product& p, const Epilogue& epilogue) {
  if (p.rows == 0 || p.columns == 0) return;
  const bool along_depth = !p.a[0].transposed && p.b.transposed;
  const bool b_fits = p.b.element == Element::kFloat || p.b.element == p.a[0].element;
  if (p.columns > kFewColumns || !along_depth || !b_fits) return MultiplyBlocks(p, epilogue);
  // In decoding the helpers still poll after the last product, so a third of the usual work pays for one.
  ParallelRanges(p.rows, 3 * p.factors * p.depth * sizeof(float), kDotRows,
                 [&](auto isa, int64_t begin, int64_t end) { Dots<isa>(p, begin, end, epilogue); });
}

Epilogue StoreTo(const ResultMatrix& result, const Terms& terms) {
  return [=](const Sums& sums) {
    WithIsa(CurrentSettings().isa, [&](auto isa) { StoreSums<isa>(sums, result, terms); });
  };
}

Epilogue AddTo(float* result, int64_t stride) {
  return [=](const Sums& sums) {
    WithIsa(CurrentSettings().isa, [&](auto isa) { AddSums<isa>(sums, result, stride); });
  };
}

}  // namespace mco
