#include "op_impl/linear_swiglu/cpu/linear_swiglu.h"

#include "op_impl/common/cpu/simd/silu.h"

#define MCO_UNROLL _Pragma("GCC unroll 16")

namespace mco {
namespace {

// A tile is as many sums as the registers hold: kTileRows weight rows, gate's and up's in turn, for
// kTileTokens tokens, which lie along the lanes.
constexpr int64_t kTileVectors = kIsa == Isa::neon ? 4 : 2;
constexpr int64_t kTileRows = kIsa == Isa::avx512 ? 12 : kIsa == Isa::baseline ? 4 : 6;
constexpr int64_t kTileTokens = kTileVectors * kLanes;
constexpr int64_t kRowStride = kPanelDepth + kCacheLine / sizeof(float);  // so that rows share no cache sets
static_assert(kTokenStep % kTileTokens == 0 && 2 * kPanelFeatures % kTileRows == 0);

// Row 2f is the gate's weights for feature f, and row 2f + 1 is up's. Rows past the end repeat the last.
template <class T>
MCO_INLINE const T* WeightRow(const LinearSwigluArgs& args, int64_t row) {
  return static_cast<const T*>(args.weights[row % 2]) +
         Least(row / 2, args.problem.features - 1) * args.problem.hidden;
}

// Writes features [feature, feature + lanes) of a token from their sums.
template <class T, class Lanes>
MCO_INLINE void Finish(const LinearSwigluArgs& args, int64_t token, int64_t feature, Vec gate, Vec up,
                       Lanes lanes) {
  if (args.biases[0] != nullptr) gate += Load(static_cast<const T*>(args.biases[0]) + feature, lanes);
  if (args.biases[1] != nullptr) up += Load(static_cast<const T*>(args.biases[1]) + feature, lanes);
  Store(static_cast<T*>(args.y) + token * args.problem.features + feature, Silu(GateOf(gate)) * up, lanes);
}

template <class T>
void Dots(const LinearSwigluArgs& args, int64_t begin, int64_t end) {
  constexpr int64_t kRows = 8;  // read side by side, which keeps more requests to memory in flight
  const int64_t hidden = args.problem.hidden, tokens = args.problem.rows;
  ForLanes(end - begin, [&](int64_t offset, auto features) {
    const int64_t first = begin + offset;
    float sums[kFewTokens][2 * kLanes];
    for (int64_t row = 0; row < 2 * kLanes; row += kRows) {
      const T* weights[kRows];
      for (int64_t r = 0; r < kRows; ++r) weights[r] = WeightRow<T>(args, 2 * first + row + r);
      for (int64_t token = 0; token < tokens; ++token) {
        const T* x = static_cast<const T*>(args.x) + token * hidden;
        Vec dots[kRows] = {};
        ForLanes(hidden, [&](int64_t k, auto lanes) MCO_LAMBDA {
          const Vec v = Load(x + k, lanes);
          MCO_UNROLL for (int64_t r = 0; r < kRows; ++r) dots[r] =
              Fma(v, Load(weights[r] + k, lanes), dots[r]);
        });
        MCO_UNROLL for (int64_t r = 0; r < kRows; ++r) sums[token][row + r] = SumOfLanes(dots[r]);
      }
    }
    for (int64_t token = 0; token < tokens; ++token) {
      const VecPair both = LoadPairs(sums[token], Whole{});
      Finish<T>(args, token, first, both.first, both.second, features);
    }
  });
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

// Packed x is [tile of tokens][hidden][kTileTokens].
template <class T>
void Pack(const LinearSwigluArgs& args, int64_t first, float* packed) {
  const int64_t hidden = args.problem.hidden;
  for (int64_t token = 0; token < kTokenStep; token += kLanes) {
    float* to = packed + token / kTileTokens * kTileTokens * hidden + token % kTileTokens;
    ForLanes(hidden, [&](int64_t k, auto lanes) {
      Vec square[kLanes];
      for (int64_t i = 0, row = first + token; i < kLanes; ++i, ++row) {
        square[i] =
            row < args.problem.rows ? Load(static_cast<const T*>(args.x) + row * hidden + k, lanes) : Vec{};
      }
      Transpose(square);
      for (int64_t i = 0; i < Least(kLanes, hidden - k); ++i)
        Store(to + (k + i) * kTileTokens, square[i], Whole{});
    });
  }
}

// Adds `depth` products to each sum of a tile. Meanwhile it fetches `upcoming`, a weight row for later.
__attribute__((noinline)) void Tile(const float* weights, const float* x, int64_t depth, float* sums,
                                    const char* const* upcoming, int64_t upcoming_step) {
  Vec tile[kTileRows][kTileVectors] = {};
  const auto step = [&](int64_t k) MCO_LAMBDA {
    Vec tokens[kTileVectors];
    MCO_UNROLL for (int64_t v = 0; v < kTileVectors; ++v) {
      tokens[v] = Load(x + k * kTileTokens + v * kLanes, Whole{});
    }
    MCO_UNROLL for (int64_t r = 0; r < kTileRows; ++r) {
      const Vec weight = Splat(weights[r * kRowStride + k]);
      MCO_UNROLL for (int64_t v = 0; v < kTileVectors; ++v) tile[r][v] = Fma(weight, tokens[v], tile[r][v]);
    }
  };
  int64_t k = 0;
  for (int64_t ahead = 0; k + 4 <= depth; k += 4, ahead += upcoming_step) {
    MCO_UNROLL for (int64_t i = 0; i < 4; ++i) {
      PrefetchFar(upcoming[i] + ahead);
      step(k + i);
    }
  }
  for (; k < depth; ++k) step(k);
  MCO_UNROLL for (int64_t r = 0; r < kTileRows; ++r) {
    MCO_UNROLL for (int64_t v = 0; v < kTileVectors; ++v) {
      float* sum = sums + r * kTileTokens + v * kLanes;
      Store(sum, Load(sum, Whole{}) + tile[r][v], Whole{});
    }
  }
}

// The sums are [tile of tokens][2 * kPanelFeatures][kTileTokens].
template <class T>
void Panel(const LinearSwigluArgs& args, int64_t first_token, int64_t tokens, int64_t first_feature,
           int64_t features, const float* packed, float* sums) {
  constexpr int64_t kSumRows = 2 * kPanelFeatures;
  const int64_t hidden = args.problem.hidden, tiles = (tokens + kTileTokens - 1) / kTileTokens;
  std::memset(sums, 0, tiles * kSumRows * kTileTokens * sizeof(float));

  alignas(kCacheLine) float weights[kTileRows * kRowStride];
  for (int64_t k = 0; k < hidden; k += kPanelDepth) {
    const int64_t depth = Least(kPanelDepth, hidden - k);
    for (int64_t row = 0; row < 2 * features; row += kTileRows) {
      const bool last = row + kTileRows >= 2 * features;
      const int64_t next_row = last ? 0 : row + kTileRows,
                    next_k = last && k + depth < hidden ? k + depth : k;
      const char* upcoming[kTileRows + 4];
      for (int64_t r = 0; r < kTileRows + 4; ++r) {
        upcoming[r] = reinterpret_cast<const char*>(
            WeightRow<T>(args, 2 * first_feature + next_row + r % kTileRows) + next_k);
      }
      for (int64_t r = 0; r < kTileRows; ++r) {
        const T* from = WeightRow<T>(args, 2 * first_feature + row + r) + k;
        ForLanes(depth, [&](int64_t i, auto lanes) MCO_LAMBDA {
          Store(weights + r * kRowStride + i, Load(from + i, lanes), Whole{});
        });
      }
      for (int64_t tile = 0; tile < tiles; ++tile) {
        Tile(weights, packed + (tile * hidden + k) * kTileTokens, depth,
             sums + (tile * kSumRows + row) * kTileTokens, upcoming + tile * 4 % kTileRows, 4 * sizeof(T));
      }
    }
  }

  for (int64_t token = 0; token < tokens; token += kLanes) {
    const float* from = sums + token / kTileTokens * kSumRows * kTileTokens + token % kTileTokens;
    ForLanes(features, [&](int64_t feature, auto lanes) {
      Vec gate[kLanes], up[kLanes];
      for (int64_t i = 0; i < kLanes; ++i) {
        gate[i] = Load(from + 2 * (feature + i) * kTileTokens, Whole{});
        up[i] = Load(from + (2 * (feature + i) + 1) * kTileTokens, Whole{});
      }
      Transpose(gate);
      Transpose(up);
      for (int64_t i = 0; i < Least(kLanes, tokens - token); ++i) {
        Finish<T>(args, first_token + token + i, first_feature + feature, gate[i], up[i], lanes);
      }
    });
  }
}

}  // namespace

template <>
void LinearSwigluDots<kIsa>(const LinearSwigluArgs& args, int64_t begin, int64_t end) {
  WithElement(args.element, [&](auto t) { Dots<decltype(t)>(args, begin, end); });
}

template <>
void LinearSwigluPack<kIsa>(const LinearSwigluArgs& args, int64_t first, float* packed) {
  WithElement(args.element, [&](auto t) { Pack<decltype(t)>(args, first, packed); });
}

template <>
void LinearSwigluPanel<kIsa>(const LinearSwigluArgs& args, int64_t first_token, int64_t tokens,
                             int64_t first_feature, int64_t features, const float* packed, float* sums) {
  WithElement(args.element, [&](auto t) {
    Panel<decltype(t)>(args, first_token, tokens, first_feature, features, packed, sums);
  });
}

}  // namespace mco
