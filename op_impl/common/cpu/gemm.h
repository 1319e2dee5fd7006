// The matrix product, summed in float32, with an epilogue that takes the sums while they are in the cache.
//
// It is written here, not left to a BLAS, because a BLAS needs float32 copies of 16-bit operands, has no
// epilogue, and brings threads that spin. A sum's order depends on neither the thread count nor its place.
#pragma once

#include <functional>

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"

namespace mco {

// Stored row by row, `stride` elements apart. With `transposed`, the stored rows are the matrix's columns.
template <class Data>
struct MatrixOf {
  Data* data;
  Element element;
  int64_t stride;
  bool transposed;

  MatrixOf Transposed() const { return {data, element, stride, !transposed}; }
};

using Matrix = MatrixOf<const void>;
using ResultMatrix = MatrixOf<void>;

// a b, where a is [rows, depth] and b is [depth, columns]. Of the two, a is the one that is fetched ahead of
// its use, so it should be the larger: the weights, say. A second a is multiplied by the same b.
// a and b may differ in dtype: each is widened as it is read.
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix a[2];
  Matrix b;
  int factors = 1;  // how many a there are
};

// A finished part of the product, for each a. It may be read up to the next multiple of 16 rows and columns.
// A single column may have a stride of 1, so that it fills vectors.
struct Sums {
  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
  float* data[2];
  int64_t stride;
};

// Is called once for each part, from several threads at a time.
using Epilogue = std::function<void(const Sums&)>;

void Gemm(const Product& product, const Epilogue& epilogue);

// A result is scale * sum + bias + addend, rounded once. A null term is absent.
struct Terms {
  float scale = 1;
  const void* bias = nullptr;  // one stored row of the result
  Element bias_element = Element::kFloat;
  const void* addend = nullptr;  // stored as the result is
};

// Rounds the first a's sums into `result`.
Epilogue StoreTo(const ResultMatrix& result, const Terms& terms = {});

// Adds them to a float32 matrix.
Epilogue AddTo(float* result, int64_t stride);

// The rest is the interface between gemm.cpp and its SIMD body.
namespace gemm {

// A thread takes a block of the product. It packs b for kDepth steps at a time, which then stays in the
// second-level cache while groups of a's rows pass by.
constexpr int64_t kBlockRows = 768, kBlockColumns = 288, kDepth = 288, kGroupRows = 48;
constexpr int64_t kRowStep = 12, kColumnStep = 32;  // multiples of every instruction set's tile
constexpr int64_t kStride = 304;                    // an odd number of cache lines

// Up to this many columns, reading a is all the cost, and plain dot products waste no lanes.
constexpr int64_t kFewColumns = 8;
constexpr int64_t kDotRows = 96;  // that are finished at a time

struct Block {
  int64_t row;
  int64_t column;
  int64_t rows;
  int64_t columns;
};

constexpr int64_t kPackedFloats = (kDepth + 1) * kBlockColumns + (kGroupRows + 1) * kStride;

// `packed` is scratch for kPackedFloats, and `sums` for kStride floats a row of each a, in whole groups.
template <Isa>
void Multiply(const Product& product, const Block& block, float* packed, float* sums,
              const Epilogue& epilogue);

// For few columns, where both operands are stored along the depth, and b is float32 or like a.
template <Isa>
void Dots(const Product& product, int64_t begin, int64_t end, const Epilogue& epilogue);

template <Isa>
void StoreSums(const Sums& sums, const ResultMatrix& result, const Terms& terms);

template <Isa>
void AddSums(const Sums& sums, float* result, int64_t stride);

}  // namespace gemm
}  // namespace mco
