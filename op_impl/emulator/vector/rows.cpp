#include "ascendc/rows.h"

#include "op_impl/emulator/vector/library.h"
#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {
namespace {

// In cycles for each repeat of the largest operand, and instructions that are started.
struct Guess {
  int64_t cycles;
  int64_t instructions;
};

// An element, in the precision that these functions compute in.
struct Value {
  double number = 0;
  bool undefined = false;
};

Bytes BytesAt(const Matrix& matrix, int64_t row, int64_t column) {
  return Bytes::At(matrix.tensor.start.byte + BytesOf(matrix.tensor.dtype, row * matrix.pitch + column));
}

Value Read(const Matrix& matrix, int64_t row, int64_t column) {
  const Bytes at = BytesAt(matrix, row, column);
  return {LoadOne<float>(matrix.tensor.dtype, at.data), *at.flags == 1};
}

void Write(const Matrix& matrix, int64_t row, int64_t column, Value value) {
  const Bytes at = BytesAt(matrix, row, column);
  const float number = value.number;
  Store(matrix.tensor.dtype, &number, at.data, 1);
  std::memset(at.flags, value.undefined, BytesOf(matrix.tensor.dtype, 1));
}

Matrix Like(const Matrix& matrix, Strided tensor) {
  return {tensor, matrix.rows, matrix.width, matrix.pitch};
}

// One block for each row, with the row's result all over it.
Matrix BlocksFor(const Matrix& matrix, Strided tensor) {
  const int64_t per_block = PerRepeat(tensor.dtype) / 8;
  return {tensor, matrix.rows, per_block, per_block};
}

void FillRow(const Matrix& matrix, int64_t row, Value value) {
  for (int64_t column = 0; column < matrix.width; ++column) Write(matrix, row, column, value);
}

void RequireWholeBlocks(const LibraryCall& call, const Matrix& matrix) {
  const int64_t bytes = BytesOf(matrix.tensor.dtype, matrix.pitch);
  if (bytes % kBlockBytes != 0)
    Fail(call.site, Rule::kAlignment, call.name, " has rows of ", bytes,
         " bytes, which is not a multiple of 32");
  RequireRange(call.site, "the length of a row", matrix.width, 1, matrix.pitch);
}

// The first `results` of the matrices are written. True if the caller is to carry the call out.
bool Issue(const LibraryCall& library, Guess guess, size_t results, const std::vector<Matrix>& matrices,
           bool in_place = false) {
  const VectorCall call{library.name, library.site};
  Core::Current().registers().ResetMask();
  Instruction instruction{call.name, call.site, kVector, 0, {}, {}, true};
  for (const Matrix& matrix : matrices) {
    const int64_t bytes = BytesOf(matrix.tensor.dtype, (matrix.rows - 1) * matrix.pitch + matrix.width);
    if (matrix.rows == 0 || matrix.width == 0) return false;
    instruction.local.push_back(
        {instruction.local.size() < results ? kWrite : kRead, matrix.tensor.start, bytes});
    instruction.cycles = std::max(instruction.cycles, guess.cycles * DivideUp(bytes, kRepeatBytes));
  }
  const LocalOperand& out = instruction.local[0];
  for (size_t i = results; i < matrices.size(); ++i) {
    if (!in_place || out.start.byte != instruction.local[i].start.byte)
      RequireDisjoint(call, out, instruction.local[i]);
  }
  UseScratch(call, library.scratch, 0, instruction.local);
  StartInstructions(call, guess.instructions - 1);
  return Core::Current().Issue(instruction);
}

}  // namespace

void Summarise(const LibraryCall& call, Statistic statistic, bool down_columns, Strided dst,
               const Matrix& src) {
  kFloats.Require(dst.dtype, call.name, call.site);
  RequireWholeBlocks(call, src);
  const int64_t results = down_columns ? src.width : src.rows, terms = down_columns ? src.rows : src.width;
  const Matrix out{dst, 1, results, results};
  if (!Issue(call, {down_columns ? 1 : 7, 3}, 1, {out, src})) return;
  for (int64_t i = 0; i < results; ++i) {
    Value all;
    for (int64_t j = 0; j < terms; ++j) {
      const Value x = down_columns ? Read(src, j, i) : Read(src, i, j);
      all.undefined |= x.undefined;
      all.number = j == 0                         ? x.number
                   : statistic == Statistic::kMax ? Larger(all.number, x.number)
                   : statistic == Statistic::kMin ? Smaller(all.number, x.number)
                                                  : all.number + x.number;
    }
    if (statistic == Statistic::kMean) all.number /= terms;
    Write(out, 0, i, all);
  }
}

void Stretch(const LibraryCall& call, const Matrix& dst, const Matrix& src, int axis) {
  DTypeSet{DType::kInt8, DType::kUint8, DType::kHalf, DType::kFloat}.Require(dst.tensor.dtype, call.name,
                                                                             call.site);
  const bool down = axis == 0 && src.rows == 1, across = axis == 1 && src.width == 1;
  if ((src.rows != dst.rows && !down) || (src.width != dst.width && !across)) {
    Fail(call.site, Rule::kRange, call.name, " cannot stretch ", src.rows, " x ", src.width, " to ", dst.rows,
         " x ", dst.width, " along that axis");
  }
  if (down && dst.rows > 1 && src.width > 1) RequireWholeBlocks(call, src);
  if (!Issue(call, {1, 3}, 1, {dst, src})) return;
  // From the end, for a kernel that runs on after an overlap.
  for (int64_t row = dst.rows; row-- > 0;) {
    for (int64_t column = dst.width; column-- > 0;)
      BytesAt(dst, row, column)
          .Assign(BytesAt(src, down ? 0 : row, across ? 0 : column), BytesOf(dst.tensor.dtype, 1));
  }
}

Matrix MatrixOf(Strided tensor, const SoftMaxTiling& tiling, const AscendC::SoftMaxShapeInfo& shape) {
  if (shape.srcM == 0 || shape.srcK == 0) return {tensor, tiling.srcM, tiling.srcK, tiling.srcK};
  return {tensor, shape.srcM, shape.oriSrcK, shape.srcK};
}

void Softmax(const LibraryCall& call, Strided dst, const Matrix& src,
             std::initializer_list<Strided> sum_and_max) {
  kFloats.Require(dst.dtype, call.name, call.site);
  RequireWholeBlocks(call, src);
  std::vector<Matrix> matrices{{dst, src.rows, src.pitch, src.pitch}};
  for (const Strided& tensor : sum_and_max) matrices.push_back(BlocksFor(src, tensor));
  matrices.push_back(src);
  if (!Issue(call, {10, 12}, matrices.size() - 1, matrices, true)) return;
  for (int64_t row = 0; row < src.rows; ++row) {
    Value most{-INFINITY};
    for (int64_t i = 0; i < src.width; ++i)
      most = {Larger(most.number, Read(src, row, i).number), most.undefined || Read(src, row, i).undefined};
    const auto term = [&](int64_t i) { return std::exp(Read(src, row, i).number - most.number); };
    Value sum{0, most.undefined};
    for (int64_t i = 0; i < src.width; ++i) sum.number += term(i);
    for (int64_t i = 0; i < src.pitch; ++i)
      Write(matrices[0], row, i, i < src.width ? Value{term(i) / sum.number, sum.undefined} : Value{0, true});
    if (sum_and_max.size() == 0) continue;
    FillRow(matrices[1], row, sum);
    FillRow(matrices[2], row, most);
  }
}

void SoftmaxGradient(const LibraryCall& call, Strided dst, Strided gradient, const Matrix& softmax,
                     bool only_sums) {
  kFloats.Require(dst.dtype, call.name, call.site);
  RequireWholeBlocks(call, softmax);
  const Matrix dy = Like(softmax, gradient), out = only_sums ? BlocksFor(softmax, dst) : Like(softmax, dst);
  if (!Issue(call, {6, 8}, 1, {out, dy, softmax}, true)) return;
  for (int64_t row = 0; row < softmax.rows; ++row) {
    Value sum;
    for (int64_t i = 0; i < softmax.width; ++i) {
      const Value a = Read(dy, row, i), b = Read(softmax, row, i);
      sum = {sum.number + a.number * b.number, sum.undefined || a.undefined || b.undefined};
    }
    for (int64_t i = 0; i < out.width; ++i) {
      Write(out, row, i,
            only_sums ? sum
                      : Value{(Read(dy, row, i).number - sum.number) * Read(softmax, row, i).number,
                              sum.undefined});
    }
  }
}

void SelectByBytes(const LibraryCall& call, const Matrix& dst, Strided src, const void* scalar,
                   bool scalar_if_set, const Matrix& mask) {
  kFloats.Require(src.dtype, call.name, call.site);
  RequireWholeBlocks(call, dst);
  RequireWholeBlocks(call, mask);
  const Matrix in = Like(dst, src);
  if (!Issue(call, {3, 4}, 1, {dst, in, mask}, true)) return;
  const int64_t size = BytesOf(src.dtype, 1);
  for (int64_t row = 0; row < dst.rows; ++row) {
    for (int64_t i = 0; i < dst.width; ++i) {
      const Bytes to = BytesAt(dst, row, i), flag = BytesAt(mask, row, i);
      const bool is_set = LoadOne<int64_t>(mask.tensor.dtype, flag.data) != 0;
      is_set == scalar_if_set ? to.Assign(scalar, size) : to.Assign(BytesAt(in, row, i), size);
      if (*flag.flags == 1) std::memset(to.flags, 1, size);
    }
  }
}

}  // namespace mco::emulator
