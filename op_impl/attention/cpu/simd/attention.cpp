// The forward pass. Each row keeps its largest score so far, and rescales its sums when that grows.
#include "op_impl/attention/cpu/simd/blocks.h"

namespace mco::attention {
namespace {

// Turns the scores of a vector of rows into exponentials, and updates those rows' sums to match.
template <bool kCapped, bool kMasked>
MCO_INLINE void Weigh(const Problem& p, const Rows& rows, int64_t row, Range keys, float* block,
                      const Partial& sums) {
  float* const scores = block + keys.begin % kBlockKeys * kScoreStride + row;
  const float cap = p.softcap, per_cap = kCapped ? 1 / cap : 0;
  const Vec before = Load(sums.peak + row, Whole{});
  VecPair peaks{before, before};
  for (int64_t i = 0; i < keys.size(); i += 2) {
    const auto finish = [&](int64_t at, Vec peak) MCO_LAMBDA {
      Vec score = Load(scores + at * kScoreStride, Whole{});
      if (kCapped) score = Tanh(score * per_cap) * cap;
      if (kMasked) score = rows.Visible(row, keys.begin + at) ? score : Splat(-kInfinity);
      if (kCapped || kMasked) Store(scores + at * kScoreStride, score, Whole{});
      return score > peak ? score : peak;
    };
    peaks = {finish(i, peaks.first), finish(i + 1, peaks.second)};
  }
  const Vec peak = peaks.first > peaks.second ? peaks.first : peaks.second;
  const Vec shift = peak == -kInfinity ? Vec{} : peak;

  VecPair totals{};
  for (int64_t i = 0; i < keys.size(); i += 2) {
    float *first = scores + i * kScoreStride, *second = first + kScoreStride;
    const VecPair weights{Exp(Load(first, Whole{}) - shift), Exp(Load(second, Whole{}) - shift)};
    Store(first, weights.first, Whole{});
    Store(second, weights.second, Whole{});
    totals = {totals.first + weights.first, totals.second + weights.second};
  }

  const Vec kept = Exp(before - shift);
  Store(sums.peak + row, peak, Whole{});
  Store(sums.total + row, Fma(Load(sums.total + row, Whole{}), kept, totals.first + totals.second), Whole{});
  for (int64_t lane = 0; lane < Least(kLanes, rows.count - row); ++lane) {
    if (kept[lane] == 1 || before[lane] == -kInfinity) continue;
    float* y = sums.y + (row + lane) * p.pitch;
    for (int64_t i = 0; i < p.value_dim; i += kLanes)
      Store(y + i, Load(y + i, Whole{}) * kept[lane], Whole{});
  }
}

}  // namespace

template <>
void Attend<kIsa>(const Problem& p, const Head& head, int64_t first, int64_t begin, int64_t end,
                  const Partial& sums, float* scratch) {
  float *q_columns = scratch, *scores = q_columns + p.pitch * kScoreStride,
        *q_rows = scores + kBlockKeys * kScoreStride;
  float *k = q_rows + kBlockRows * p.pitch, *v = k + kBlockKeys * p.pitch;
  const Rows rows(p, head, first);
  WithElement(p.element,
              [&](auto t) { rows.Pack<decltype(t)>(p.q, p.head_dim, p.scale, q_rows, q_columns); });
  std::memset(sums.y, 0, NextMultiple(rows.count, kTileRows) * p.pitch * sizeof(float));
  for (int64_t row = 0; row < NextMultiple(rows.count, kLanes); ++row)
    sums.peak[row] = -kInfinity, sums.total[row] = 0;

  for (int64_t start = Most(begin, rows.seen.begin / kBlockKeys * kBlockKeys);
       start < Least(end, rows.seen.end); start += kBlockKeys) {
    const Range block = rows.seen.Within({start, start + kBlockKeys});
    if (!rows.MaySee(block)) continue;
    WithElement(p.element, [&](auto t) {
      PackKeys<decltype(t)>(p, head, p.k, p.head_dim, block, k);
      PackKeys<decltype(t)>(p, head, p.v, p.value_dim, block, v);
    });
    for (const Rows::Strip& strip : rows) {
      const Range keys = strip.seen.Within(block);
      if (keys.empty()) continue;
      float* own = scores - strip.rows.begin;  // the same memory for every strip, which keeps it in the cache
      Score(p, p.head_dim, k, keys, q_columns, strip.rows, own);
      WithCase(p, strip, keys, [&](auto capped, auto masked) {
        for (int64_t row = strip.rows.begin; row < strip.rows.end; row += kLanes) {
          Weigh<capped, masked>(p, rows, row, keys, own, sums);
        }
      });
      Mix(p, p.value_dim, own, v, keys, strip.rows, sums.y);
    }
  }
}

template <>
void Finish<kIsa>(const Problem& p, const Head& head, int64_t first, const Partial* partials, int64_t count,
                  void* y, float* stats) {
  for (int64_t row = 0; row < Least(kBlockRows, p.rows - first); ++row) {
    float peak = partials[0].peak[row], total = partials[0].total[row];
    float* sum = partials[0].y + row * p.pitch;
    for (const Partial* other = partials + 1; other < partials + count; ++other) {
      if (other->total[row] == 0) continue;
      const float larger = other->peak[row] > peak ? other->peak[row] : peak;
      const Vec kept = Exp(Splat(peak - larger)), added = Exp(Splat(other->peak[row] - larger));
      for (int64_t i = 0; i < p.value_dim; i += kLanes) {
        Store(sum + i, Load(sum + i, Whole{}) * kept + Load(other->y + row * p.pitch + i, Whole{}) * added,
              Whole{});
      }
      peak = larger, total = total * kept[0] + other->total[row] * added[0];
    }

    const Sight& sight = head.sights[(first + row) / p.group];
    const bool sees = sight.begin < sight.end;
    if (!sees) std::memset(sum, 0, p.pitch * sizeof(float));
    const int64_t place = PlaceOfRow(p, head, first + row);
    const float share = sees ? 1 / total : 0;
    WithElement(p.element, [&](auto t) { UnpackRow<decltype(t)>(sum, share, y, p.value_dim, place); });
    if (stats != nullptr) stats[2 * place] = sees ? peak : 0, stats[2 * place + 1] = share;
  }
}

}  // namespace mco::attention
