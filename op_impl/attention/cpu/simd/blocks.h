// What attention's two passes share: packing blocks of rows and keys, their scores, and the mask.
//
// Scores are held transposed, a row for each key. So the queries lie along the lanes, and a softmax needs
// no sum across a vector.
#pragma once

#include "op_impl/attention/cpu/attention.h"
#include "op_impl/common/cpu/simd/exp.h"
#include "op_impl/common/cpu/simd/tile.h"

namespace mco::attention {
namespace {

constexpr float kInfinity = __builtin_inff();

// A block's rows are taken a strip at a time, each with just the keys that it can see.
constexpr int64_t kStripRows = kIsa == Isa::avx512 ? 96 : 48;
static_assert(kStripRows % kTileRows == 0 && kStripRows % kTileColumns == 0 && kBlockKeys % kTileRows == 0);

struct Range {
  bool empty() const { return begin >= end; }
  int64_t size() const { return end - begin; }
  Range Within(Range other) const { return {Most(begin, other.begin), Least(end, other.end)}; }
  Range With(Range other) const {
    return empty() ? other : other.empty() ? *this : Range{Least(begin, other.begin), Most(end, other.end)};
  }

  int64_t begin, end;
};

// Where a row lies in q, counted in rows, and likewise a key in k.
MCO_INLINE int64_t PlaceOfRow(const Problem& p, const Head& head, int64_t row) {
  const Strides& s = p.q_strides;
  return head.batch * s.batch + row / p.group * s.token + (head.index * p.group + row % p.group) * s.head;
}

MCO_INLINE int64_t PlaceOfKey(const Problem& p, const Head& head, int64_t key) {
  return head.batch * p.k_strides.batch + key * p.k_strides.token + head.index * p.k_strides.head;
}

// Copies a row of a tensor into floats, padded with zeros to whole tiles. A negative place gives zeros.
template <class T>
MCO_INLINE void PackRow(const void* tensor, int64_t channels, int64_t place, float factor, float* to) {
  const int64_t width = place < 0 ? 0 : channels, padded = NextMultiple(channels, kTileColumns);
  const T* from = static_cast<const T*>(tensor) + place * width;
  ForLanes(width,
           [&](int64_t i, auto lanes) MCO_LAMBDA { Store(to + i, Load(from + i, lanes) * factor, Whole{}); });
  for (int64_t i = NextMultiple(width, kLanes); i < padded; i += kLanes) Store(to + i, Vec{}, Whole{});
}

template <class T>
MCO_INLINE void UnpackRow(const float* from, float factor, void* tensor, int64_t channels, int64_t place) {
  T* to = static_cast<T*>(tensor) + place * channels;
  ForLanes(channels,
           [&](int64_t i, auto lanes) MCO_LAMBDA { Store(to + i, Load(from + i, Whole{}) * factor, lanes); });
}

// A block of rows, and what they see.
class Rows {
 public:
  struct Strip {
    Range rows;
    Range seen;   // by any row, in whole tiles
    Range clear;  // seen by every row, so that it needs no mask
  };

  Rows(const Problem& p, const Head& head, int64_t first)
      : count(Least(kBlockRows, p.rows - first)),
        padded(NextMultiple(count, kTileColumns)),
        p_(p),
        head_(head) {
    for (int64_t row = 0; row < padded; ++row) {
      const Sight sight = row < count ? head.sights[(first + row) / p.group] : Sight{};
      begins_[row] = sight.begin, ends_[row] = sight.end, ids_[row] = sight.id;
      if (row >= count) continue;
      places[row] = PlaceOfRow(p, head, first + row);
      if (row % kStripRows == 0)
        strips_[strip_count_++] = {{row, Least(row + kStripRows, count)}, {}, {0, p.keys}};
      Strip& strip = strips_[strip_count_ - 1];
      strip.clear = strip.clear.Within(sight.holes ? Range{} : Range{sight.begin, sight.end});
      if (!Sees(row)) continue;
      strip.seen = strip.seen.With({sight.begin / kTileRows * kTileRows, NextMultiple(sight.end, kTileRows)});
      seen = seen.With(strip.seen);
      id_range_ = id_range_.With({sight.id, sight.id + 1});
    }
  }

  bool Sees(int64_t row) const { return begins_[row] < ends_[row]; }

  // Whether any of these keys can have a row's id.
  bool MaySee(Range keys) const {
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      if (id_range_.begin <= head_.key_ids[key] && head_.key_ids[key] < id_range_.end) return true;
    }
    return false;
  }

  // Which of a vector of rows see a key.
  MCO_INLINE Ints Visible(int64_t row, int64_t key) const {
    const auto at = [&](const int32_t* values) MCO_LAMBDA { return Read<Ints>(values + row, Whole{}); };
    const int32_t index = static_cast<int32_t>(key);
    return (at(begins_) <= index) & (index < at(ends_)) & (at(ids_) == head_.key_ids[key]);
  }

  // Fills `rows`, [row][pitch], and `columns`, [channel][kScoreStride]. Rows that see nothing become zeros,
  // so that what padding holds reaches no sum.
  template <class T>
  void Pack(const void* tensor, int64_t channels, float factor, float* rows, float* columns) const {
    for (int64_t row = 0; row < padded; ++row) {
      PackRow<T>(tensor, channels, Sees(row) ? places[row] : -1, factor, rows + row * p_.pitch);
    }
    for (int64_t row = 0; row < padded; row += kLanes) {
      for (int64_t channel = 0; channel < channels; channel += kLanes) {
        Vec square[kLanes];
        MCO_UNROLL for (int64_t i = 0; i < kLanes; ++i) square[i] =
            Load(rows + (row + i) * p_.pitch + channel, Whole{});
        Transpose(square);
        MCO_UNROLL for (int64_t i = 0; i < kLanes; ++i)
            Store(columns + (channel + i) * kScoreStride + row, square[i], Whole{});
      }
    }
  }

  const Strip* begin() const { return strips_; }
  const Strip* end() const { return strips_ + strip_count_; }

  const int64_t count;
  const int64_t padded;  // to whole tiles of lanes
  Range seen{};
  int64_t places[kBlockRows];

 private:
  const Problem& p_;
  const Head& head_;
  int32_t begins_[kBlockRows], ends_[kBlockRows], ids_[kBlockRows];
  Range id_range_{};
  Strip strips_[kBlockRows / kStripRows];
  int64_t strip_count_ = 0;
};

// Packs keys of k or v into the rows of their block. Padding becomes zeros.
template <class T>
void PackKeys(const Problem& p, const Head& head, const void* tensor, int64_t channels, Range keys,
              float* block) {
  constexpr int64_t kAhead = 8;  // rows lie too far apart for the hardware to fetch them
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    const T* ahead =
        static_cast<const T*>(tensor) + PlaceOfKey(p, head, Least(key + kAhead, p.keys - 1)) * channels;
    for (int64_t i = 0; i < channels; i += kCacheLine / sizeof(T)) __builtin_prefetch(ahead + i);
    const int64_t place = head.key_ids[key] < 0 ? -1 : PlaceOfKey(p, head, key);
    PackRow<T>(tensor, channels, place, 1.0f, block + key % kBlockKeys * p.pitch);
  }
}

// scores[key][row] = block[key] . columns[row]
inline void Score(const Problem& p, int64_t channels, const float* block, Range keys, const float* columns,
                  Range rows, float* scores) {
  const int64_t first = keys.begin % kBlockKeys;
  for (int64_t row = rows.begin; row < rows.end; row += kTileColumns) {
    for (int64_t key = first; key < first + keys.size(); key += kTileRows) {
      Tile(block + key * p.pitch, p.pitch, kFixed<1>, columns + row, kFixed<kScoreStride>, channels,
           scores + key * kScoreStride + row, kScoreStride, false);
    }
  }
}

// sums[row] += the sum over keys of weights[key][row] block[key]
inline void Mix(const Problem& p, int64_t channels, const float* weights, const float* block, Range keys,
                Range rows, float* sums) {
  const int64_t first = keys.begin % kBlockKeys;
  for (int64_t channel = 0; channel < channels; channel += kTileColumns) {
    for (int64_t row = rows.begin; row < rows.end; row += kTileRows) {
      Tile(weights + first * kScoreStride + row, kFixed<1>, kFixed<kScoreStride>,
           block + first * p.pitch + channel, p.pitch, keys.size(), sums + row * p.pitch + channel, p.pitch,
           true);
    }
  }
}

// Calls body(is capped, is masked), with both as compile-time constants.
template <class Body>
MCO_INLINE void WithCase(const Problem& p, const Rows::Strip& strip, Range keys, Body body) {
  const bool clear = strip.clear.begin <= keys.begin && keys.end <= strip.clear.end;
  const auto with_mask = [&](auto capped) MCO_LAMBDA {
    clear ? body(capped, std::false_type{}) : body(capped, std::true_type{});
  };
  p.softcap > 0 ? with_mask(std::true_type{}) : with_mask(std::false_type{});
}

}  // namespace
}  // namespace mco::attention
