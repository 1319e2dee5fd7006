#include "op_impl/common/cpu/gemm.h"

#include "op_impl/common/cpu/simd/tile.h"

namespace mco::gemm {
namespace {

static_assert(kRowStep % kTileRows == 0 && kGroupRows % kRowStep == 0 && kColumnStep % kTileColumns == 0);

// A part of a matrix as it is stored: `rows` runs of `length` elements.
template <class T>
struct Patch {
  Patch(const Matrix& matrix, const Block& part)
      : data(static_cast<const T*>(matrix.data) + (matrix.transposed
                                                       ? part.column * matrix.stride + part.row
                                                       : part.row * matrix.stride + part.column)),
        stride(matrix.stride),
        rows(matrix.transposed ? part.columns : part.rows),
        length(matrix.transposed ? part.rows : part.columns) {}

  // Zero outside the patch.
  MCO_INLINE Vec At(int64_t row, int64_t i) const {
    if (row >= rows || i >= length) return Vec{};
    const T* from = data + row * stride + i;
    return i + kLanes <= length ? Load(from, Whole{}) : Load(from, Tail{length - i});
  }

  const T* data;
  int64_t stride, rows, length;
};

// Packed b is [tile][depth][kTileColumns].
template <class T>
void PackB(const Matrix& b, const Block& part, float* packed) {
  const Patch<T> from(b, part);
  const int64_t depth = part.rows, columns = NextMultiple(part.columns, kTileColumns);
  const auto to = [&](int64_t k, int64_t column) MCO_LAMBDA {
    return packed + (column / kTileColumns * depth + k) * kTileColumns + column % kTileColumns;
  };
  if (!b.transposed) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t column = 0; column < columns; column += kLanes) {
        PrefetchFar(from.data + Least(k + 4, depth - 1) * from.stride + column);
        Store(to(k, column), from.At(k, column), Whole{});
      }
    }
    return;
  }
  for (int64_t column = 0; column < columns; column += kLanes) {
    for (int64_t k = 0; k < depth; k += kLanes) {
      Vec square[kLanes];
      MCO_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
        PrefetchFar(from.data + Least(column + kLanes + i, from.rows - 1) * from.stride + k);
        square[i] = from.At(column + i, k);
      }
      Transpose(square);
      MCO_UNROLL for (int64_t i = 0; i < kLanes; ++i) {
        if (k + i < depth) Store(to(k + i, column), square[i], Whole{});
      }
    }
  }
}

// A packed group is [row][kStride], or for a transposed a, [tile][kStride][kTileRows].
template <class T>
void PackA(const Matrix& a, const Block& part, float* packed) {
  const Patch<T> from(a, part);
  const int64_t rows = NextMultiple(part.rows, kTileRows), depth = part.columns;
  if (a.transposed) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t row = 0; row < rows; row += kTileRows) {  // the next step overwrites the surplus lanes
        for (int64_t i = 0; i < kTileRows; i += kLanes) {
          Store(packed + row * kStride + k * kTileRows + i, from.At(k, row + i), Whole{});
        }
      }
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const T* run = from.data + Least(row, part.rows - 1) * from.stride;
    ForLanes(depth, [&](int64_t k, auto lanes)
                        MCO_LAMBDA { Store(packed + row * kStride + k, Load(run + k, lanes), Whole{}); });
  }
}

// Requests the group of a that comes next, a cache line or so in each turn: a burst would stall the tile.
class Fetcher {
 public:
  template <class T>
  Fetcher(const Patch<T>& patch, int64_t turns)
      : run_(reinterpret_cast<const char*>(patch.data)),
        stride_(patch.stride * sizeof(T)),
        bytes_(patch.length * sizeof(T) + kCacheLine - 1),
        runs_(patch.rows),
        share_((runs_ * NextMultiple(bytes_, kCacheLine) / kCacheLine + turns - 1) / turns) {}

  MCO_INLINE void Turn() {
    for (int64_t i = 0; i < share_ && runs_ > 0; ++i) {
      PrefetchFar(run_ + offset_);
      if ((offset_ += kCacheLine) >= bytes_) offset_ = 0, run_ += stride_, --runs_;
    }
  }

 private:
  const char* run_;
  int64_t stride_, bytes_, runs_, share_, offset_ = 0;
};

template <class T>
void MultiplyAs(const Product& p, const Block& block, float* packed, float* sums, const Epilogue& epilogue) {
  float *packed_b = packed, *packed_a = packed + (kDepth + 1) * kBlockColumns;
  const int64_t slabs = Most((p.depth + kDepth - 1) / kDepth, 1), slab = (p.depth + slabs - 1) / slabs;
  const int64_t groups = (block.rows + kGroupRows - 1) / kGroupRows, steps = groups * p.factors;
  // Steps count through the factors, then the groups, then the slabs.
  const auto part_of_a = [&](int64_t step) {
    const int64_t row = step % steps / p.factors * kGroupRows, k = step / steps * slab;
    return Block{block.row + row, k, Least(kGroupRows, block.rows - row), Least(slab, p.depth - k)};
  };

  for (int64_t step = 0; step < slabs * steps; ++step) {
    const Block part = part_of_a(step);
    const int64_t factor = step % p.factors, depth = part.columns;
    if (step % steps == 0) {
      WithElement(p.b.element, [&](auto b) {
        PackB<decltype(b)>(p.b, {part.column, block.column, depth, block.columns}, packed_b);
      });
    }
    PackA<T>(p.a[factor], part, packed_a);

    const int64_t next = Least(step + 1, slabs * steps - 1);
    const int64_t tiles =
        (part.rows + kTileRows - 1) / kTileRows * ((block.columns + kTileColumns - 1) / kTileColumns);
    Fetcher fetcher(Patch<T>(p.a[next % p.factors], part_of_a(next)), tiles * Most(depth / kStepsPerTurn, 1));
    float* group = sums + (slabs > 1 ? step % steps : factor) * kGroupRows * kStride;
    for (int64_t row = 0; row < part.rows; row += kTileRows) {
      for (int64_t column = 0; column < block.columns; column += kTileColumns) {
        const auto tile = [&](auto down, auto across) MCO_LAMBDA {
          Tile(packed_a + row * kStride, down, across, packed_b + column * depth, kFixed<kTileColumns>, depth,
               group + row * kStride + column, kStride, step >= steps, fetcher);
        };
        p.a[factor].transposed ? tile(kFixed<1>, kFixed<kTileRows>) : tile(kFixed<kStride>, kFixed<1>);
      }
    }
    if (step / steps == slabs - 1 && factor == p.factors - 1) {
      epilogue({part.row,
                block.column,
                part.rows,
                block.columns,
                {group - factor * kGroupRows * kStride, group},
                kStride});
    }
  }
}

constexpr int64_t kMostLanes = 16;

MCO_INLINE int64_t DotStride(const Product& p) { return p.columns == 1 ? 1 : kMostLanes; }

// kRows rows of a, `apart` rows from each other, times each column of b. Rows past the end repeat the last.
template <int64_t kRows, bool kPrefetch, class T, class B>
MCO_INLINE void DotRows(const Product& p, const Matrix& a, int64_t first, int64_t apart, float* sums) {
  constexpr int64_t kLine = kCacheLine / sizeof(T), kLinesAhead = 16;
  const T* rows[kRows];
  for (int64_t r = 0; r < kRows; ++r)
    rows[r] = static_cast<const T*>(a.data) + Least(first + r * apart, p.rows - 1) * a.stride;
  for (int64_t column = 0; column < p.columns; ++column) {
    const B* b = static_cast<const B*>(p.b.data) + column * p.b.stride;
    Vec dots[kRows] = {};
    const auto step = [&](int64_t k, auto lanes) MCO_LAMBDA {
      const Vec v = Load(b + k, lanes);
      MCO_UNROLL for (int64_t r = 0; r < kRows; ++r) dots[r] = Fma(v, Load(rows[r] + k, lanes), dots[r]);
    };
    int64_t k = 0;
    for (; kPrefetch && k + kLine <= p.depth; k += kLine) {
      MCO_UNROLL for (int64_t r = 0; r < kRows; ++r) __builtin_prefetch(rows[r] + k + kLinesAhead * kLine);
      MCO_UNROLL for (int64_t i = 0; i < kLine; i += kLanes) step(k + i, Whole{});
    }
    ForLanes(p.depth - k, [&](int64_t i, auto lanes) MCO_LAMBDA { step(k + i, lanes); });
    MCO_UNROLL for (int64_t r = 0; r < kRows; ++r) sums[r * apart * DotStride(p) + column] =
        SumOfLanes(dots[r]);
  }
}

// Rows read side by side keep more requests in flight. With kSpread they lie far apart, and each leads on to
// its neighbour: the processor then sees a few long streams, which it fetches half as fast again as many
// short ones. It keeps up with float32 unasked; 16-bit rows take more instructions a line, and gain from
// requests.
template <int64_t kRows, bool kSpread>
void DotsBy(const Product& p, int64_t begin, int64_t end, const Epilogue& epilogue) {
  static_assert(kDotRows % kRows == 0);
  const int64_t stride = DotStride(p);
  float sums[2][(kDotRows + 1) * kMostLanes];
  for (float* each : sums) std::memset(each, 0, (kDotRows * stride + kMostLanes) * sizeof(float));
  for (int64_t first = begin; first < end; first += kDotRows) {
    const int64_t rows = Least(kDotRows, end - first), turns = (rows + kRows - 1) / kRows;
    WithElements(p.a[0].element, p.b.element, [&](auto t, auto b) {
      for (int factor = 0; factor < p.factors; ++factor) {
        for (int64_t turn = 0; turn < turns; ++turn) {
          const int64_t row = kSpread ? turn : turn * kRows;
          DotRows<kRows, kSpread && sizeof t == 2, decltype(t), decltype(b)>(
              p, p.a[factor], first + row, kSpread ? turns : 1, sums[factor] + row * stride);
        }
      }
    });
    epilogue({first, 0, rows, p.columns, {sums[0], sums[1]}, stride});
  }
}

}  // namespace

template <>
void Multiply<kIsa>(const Product& p, const Block& block, float* packed, float* sums,
                    const Epilogue& epilogue) {
  WithElement(p.a[0].element, [&](auto t) { MultiplyAs<decltype(t)>(p, block, packed, sums, epilogue); });
}

template <>
void Dots<kIsa>(const Product& p, int64_t begin, int64_t end, const Epilogue& epilogue) {
#ifdef MCO_ISA_AVX512
  // A Xeon follows many rows by itself, and is slowed by a request for each line.
  if (__builtin_cpu_is("intel")) return DotsBy<12, false>(p, begin, end, epilogue);
#endif
  DotsBy<4, true>(p, begin, end, epilogue);
}

template <>
void StoreSums<kIsa>(const Sums& sums, const ResultMatrix& result, const Terms& terms) {
  WithElements(result.element, terms.bias_element, [&](auto t, auto w) {
    auto* const data = static_cast<decltype(t)*>(result.data);
    const auto* const addend = static_cast<const decltype(t)*>(terms.addend);
    const auto* const bias = static_cast<const decltype(w)*>(terms.bias);
    const float *const from = sums.data[0], scale = terms.scale;
    const int64_t stride = result.stride;
    // At element i of a stored row.
    const auto put = [=](int64_t row, int64_t i, Vec sum, auto lanes) MCO_LAMBDA {
      const int64_t at = row * stride + i, ahead = at + (result.transposed ? kLanes : 4) * stride;
      __builtin_prefetch(data + ahead, 1);
      sum *= scale;
      if (bias != nullptr) sum += Load(bias + i, lanes);
      if (addend != nullptr) __builtin_prefetch(addend + ahead), sum += Load(addend + at, lanes);
      Store(data + at, sum, lanes);
    };
    if (!result.transposed) {
      for (int64_t row = 0; row < sums.rows; ++row) {
        ForLanes(sums.columns, [&](int64_t i, auto lanes) MCO_LAMBDA {
          put(sums.row + row, sums.column + i, Load(from + row * sums.stride + i, Whole{}), lanes);
        });
      }
      return;
    }
    if (sums.stride == 1) {
      return ForLanes(sums.rows, [&](int64_t row, auto lanes) MCO_LAMBDA {
        put(sums.column, sums.row + row, Load(from + row, Whole{}), lanes);
      });
    }
    for (int64_t column = 0; column < sums.columns; column += kLanes) {
      ForLanes(sums.rows, [&](int64_t row, auto lanes) MCO_LAMBDA {
        Vec square[kLanes];
        MCO_UNROLL for (int64_t i = 0; i < kLanes; ++i) square[i] =
            Load(from + (row + i) * sums.stride + column, Whole{});
        Transpose(square);
        for (int64_t i = 0; i < Least(kLanes, sums.columns - column); ++i) {
          put(sums.column + column + i, sums.row + row, square[i], lanes);
        }
      });
    }
  });
}

template <>
void AddSums<kIsa>(const Sums& sums, float* result, int64_t stride) {
  for (int64_t row = 0; row < sums.rows; ++row) {
    float* to = result + (sums.row + row) * stride + sums.column;
    const float* from = sums.data[0] + row * sums.stride;
    ForLanes(sums.columns, [&](int64_t i, auto lanes) MCO_LAMBDA {
      __builtin_prefetch(to + 4 * stride + i, 1);
      Store(to + i, Load(to + i, lanes) + Load(from + i, Whole{}), lanes);
    });
  }
}

}  // namespace mco::gemm
