// The innermost step of a matrix product: as many sums as the registers hold.
#pragma once

#include "op_impl/common/cpu/simd/vec.h"

#define MCO_UNROLL _Pragma("GCC unroll 16")

namespace mco {
namespace {

constexpr int64_t kTileVectors = kIsa == Isa::neon ? 4 : 2;
constexpr int64_t kTileRows = kIsa == Isa::avx512 ? 12 : kIsa == Isa::baseline ? 4 : 6;
constexpr int64_t kTileColumns = kTileVectors * kLanes;

MCO_INLINE int64_t Most(int64_t a, int64_t b) { return a < b ? b : a; }
MCO_INLINE int64_t NextMultiple(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

// A stride that the compiler knows, which saves it a register for each row.
template <int64_t kValue>
constexpr std::integral_constant<int64_t, kValue> kFixed{};

constexpr int64_t kStepsPerTurn = 8, kStepsAhead = 8;

struct Idle {
  void Turn() {}
};

// Sets c, [kTileRows, kTileColumns], to a b, or with `add` adds that. Element (r, k) of a is
// a[r * a_down + k * a_across]; the rows of b and c are contiguous. Every few steps it gives `aside` a turn,
// for work that the arithmetic then hides.
template <class Down, class Across, class Stride, class Aside = Idle>
__attribute__((noinline)) void Tile(const float* a, Down a_down, Across a_across, const float* b,
                                    Stride b_stride, int64_t depth, float* c, int64_t c_stride, bool add,
                                    Aside&& aside = {}) {
  Vec tile[kTileRows][kTileVectors] = {};
  MCO_UNROLL for (int64_t r = 0; r < kTileRows; ++r) {
    for (int64_t i = 0; i < kTileColumns; i += kCacheLine / sizeof(float))
      __builtin_prefetch(c + r * c_stride + i, 1);
  }
  const auto step = [&]() MCO_LAMBDA {
    Vec row[kTileVectors];
    MCO_UNROLL for (int64_t v = 0; v < kTileVectors; ++v) row[v] = Load(b + v * kLanes, Whole{});
    MCO_UNROLL for (int64_t r = 0; r < kTileRows; ++r) {
      const Vec factor = Splat(a[r * a_down]);
      MCO_UNROLL for (int64_t v = 0; v < kTileVectors; ++v) tile[r][v] = Fma(factor, row[v], tile[r][v]);
    }
    if constexpr (kIsa == Isa::avx512) {  // it uses up b faster than the processor fetches it unasked
      MCO_UNROLL for (int64_t v = 0; v < kTileVectors; ++v) {
        __builtin_prefetch(b + kStepsAhead * b_stride + v * kLanes);
      }
    }
    a += a_across, b += b_stride;
  };
  for (; depth >= kStepsPerTurn; depth -= kStepsPerTurn) {
    aside.Turn();
    _Pragma("GCC unroll 4") for (int64_t k = 0; k < kStepsPerTurn; ++k) step();
  }
  for (; depth > 0; --depth) step();
  MCO_UNROLL for (int64_t r = 0; r < kTileRows; ++r, c += c_stride) {
    MCO_UNROLL for (int64_t v = 0; v < kTileVectors; ++v) {
      Store(c + v * kLanes, add ? Load(c + v * kLanes, Whole{}) + tile[r][v] : tile[r][v], Whole{});
    }
  }
}

// Transposes a square of kLanes vectors: zipping its halves rotates the bits of an element's index by one.
MCO_INLINE void Transpose(Vec (&square)[kLanes]) {
  MCO_UNROLL for (int64_t width = 1; width < kLanes; width *= 2) {
    Vec next[kLanes];
    MCO_UNROLL for (int64_t i = 0; i < kLanes / 2; ++i) {
      const VecPair zipped = Zip(square[i], square[i + kLanes / 2]);
      next[2 * i] = zipped.first;
      next[2 * i + 1] = zipped.second;
    }
    MCO_UNROLL for (int64_t i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

}  // namespace
}  // namespace mco
