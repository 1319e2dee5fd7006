// How much scratch the functions of the vendor's library need.
#pragma once

#include "graph/types.h"
#include "kernel_tiling/kernel_tiling.h"

namespace mco {
namespace cann {

inline uint32_t ElementsOf(const ge::Shape& shape) {
  int64_t count = 1;
  for (const int64_t length : shape.GetDims()) count *= length;
  return count;
}

}  // namespace cann
}  // namespace mco

// A function needs so many tensors like its source, for half and for float, and of at least a repeat each.
#define MCO_SCRATCH(Name, of_half, of_float)                                                                 \
  inline void Get##Name##TmpBufferFactorSize(uint32_t element_bytes, uint32_t& tensors, uint32_t& extra) {   \
    tensors = element_bytes == 2 ? of_half : of_float, extra = 0;                                            \
  }                                                                                                          \
  inline void Get##Name##MaxMinTmpSize(const ge::Shape& shape, uint32_t element_bytes, bool, uint32_t& most, \
                                       uint32_t& least) {                                                    \
    const uint32_t tensors = element_bytes == 2 ? of_half : of_float;                                        \
    least = tensors * 256, most = std::max(least, tensors * mco::cann::ElementsOf(shape) * element_bytes);   \
  }

namespace AscendC {

// clang-format off
MCO_SCRATCH(Sin, 8, 3) MCO_SCRATCH(Cos, 8, 3) MCO_SCRATCH(Tan, 10, 4) MCO_SCRATCH(Asin, 6, 2)
MCO_SCRATCH(Acos, 6, 2) MCO_SCRATCH(Atan, 12, 5) MCO_SCRATCH(Sinh, 4, 1) MCO_SCRATCH(Cosh, 6, 2)
MCO_SCRATCH(Tanh, 4, 1) MCO_SCRATCH(Asinh, 3, 3) MCO_SCRATCH(Acosh, 2, 1) MCO_SCRATCH(Atanh, 4, 1)
MCO_SCRATCH(Erf, 8, 3) MCO_SCRATCH(Erfc, 16, 7) MCO_SCRATCH(Lgamma, 13, 8) MCO_SCRATCH(Sigmoid, 1, 1)
MCO_SCRATCH(Sign, 3, 3) MCO_SCRATCH(Ceil, 2, 1) MCO_SCRATCH(Round, 1, 1) MCO_SCRATCH(Trunc, 2, 1)
    // clang-format on

    inline void GetSumMaxMinTmpSize(uint32_t count, uint32_t element_bytes, bool, uint32_t& most,
                                    uint32_t& least) {
  const uint32_t repeats = (count * element_bytes + 255) / 256;
  most = least = (repeats * element_bytes + 31) / 32 * 32;
}

inline void GetMeanMaxMinTmpSize(uint32_t count, uint32_t element_bytes, uint32_t sum_bytes, bool,
                                 uint32_t& most, uint32_t& least) {
  GetSumMaxMinTmpSize(count, sum_bytes, false, most, least);
  if (sum_bytes > element_bytes) most = least += (count * sum_bytes + 31) / 32 * 32;
}

enum class ReducePattern { AR, RA };

// A sum halves its axis, down from a power of two. It can do that in a source that it may overwrite.
inline void GetReduceSumMaxMinTmpSize(const ge::Shape& shape, ge::DataType, ReducePattern pattern, bool,
                                      bool reuses_source, uint32_t& most, uint32_t& least) {
  const uint32_t rows = shape.GetDim(0), width = shape.GetDim(1),
                 terms = pattern == ReducePattern::AR ? width : rows;
  uint32_t half = 1;
  while (2 * half < terms) half *= 2;
  const uint32_t floats = pattern == ReducePattern::RA ? half * ((width + 7) / 8 * 8)
                          : width > 64                 ? rows * half
                                                       : 0;
  most = least = reuses_source ? 0 : floats * sizeof(float);
}

// For each row at a time: a block for its result, a repeat, and the row.
inline uint32_t GetSoftMaxMinTmpSize(const ge::Shape& shape, uint32_t element_bytes, bool) {
  return (32 / element_bytes + 64 + shape.GetDims().back()) * sizeof(float);
}

inline uint32_t GetSoftMaxMaxTmpSize(const ge::Shape& shape, uint32_t element_bytes, bool) {
  return mco::cann::ElementsOf(shape) / shape.GetDims().back() *
         GetSoftMaxMinTmpSize(shape, element_bytes, false);
}

inline void SoftMaxTilingFunc(const ge::Shape& shape, uint32_t, uint32_t, SoftMaxTiling& tiling) {
  tiling.srcK = shape.GetDims().back();
  tiling.srcM = mco::cann::ElementsOf(shape) / tiling.srcK;
}

}  // namespace AscendC

#undef MCO_SCRATCH
