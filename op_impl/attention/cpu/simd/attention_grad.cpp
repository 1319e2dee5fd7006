// The backward pass. It computes the scores again, bit for bit, and the weights P from the forward pass's
// stats:
//   dv = P^T dy      dscores = P (dy v^T - dy . y)      dq = dscores k      dk = dscores^T q
#include "op_impl/attention/cpu/simd/blocks.h"

namespace mco::attention {
namespace {

struct RowValues {
  float peak[kBlockRows], share[kBlockRows], mean[kBlockRows];  // mean is dy . y
};

// A packed tensor: by rows and by columns.
struct Packed {
  float *rows, *columns;
};

template <class T>
void ReadRowValues(const Problem& p, const Rows& rows, const Gradient& gradient, const float* dy,
                   RowValues& values) {
  for (int64_t row = 0; row < rows.padded; ++row) {
    values.peak[row] = values.share[row] = values.mean[row] = 0;
    if (!rows.Sees(row)) continue;
    const T* y = static_cast<const T*>(gradient.y) + rows.places[row] * p.value_dim;
    Vec dot{};
    ForLanes(p.value_dim, [&](int64_t i, auto lanes) MCO_LAMBDA {
      dot = Fma(Load(y + i, lanes), Load(dy + row * p.pitch + i, Whole{}), dot);
    });
    values.mean[row] = SumOfLanes(dot);
    values.peak[row] = gradient.stats[2 * rows.places[row]];
    values.share[row] = gradient.stats[2 * rows.places[row] + 1];
  }
}

// For a vector of rows, turns scores into weights, and dy v^T into the scores' gradients.
template <bool kCapped, bool kMasked>
MCO_INLINE void Weigh(const Problem& p, const Rows& rows, const RowValues& values, int64_t row, Range keys,
                      float* weights, float* slopes) {
  const float cap = p.softcap, per_cap = kCapped ? 1 / cap : 0;
  const Vec peak = Load(values.peak + row, Whole{}), share = Load(values.share + row, Whole{}),
            mean = Load(values.mean + row, Whole{});
  int64_t at = keys.begin % kBlockKeys * kScoreStride + row;
  _Pragma("GCC unroll 2") for (int64_t key = keys.begin; key < keys.end; ++key, at += kScoreStride) {
    const Vec score = Load(weights + at, Whole{}), tanh = kCapped ? Tanh(score * per_cap) : Vec{};
    Vec weight = Exp((kCapped ? tanh * cap : score) - peak) * share;
    Vec slope = weight * (Load(slopes + at, Whole{}) - mean);
    if (kCapped) slope *= (1 - tanh) * (1 + tanh);
    if (kMasked) {
      const Ints visible = rows.Visible(row, key);
      weight = Vec(Ints(weight) & visible), slope = Vec(Ints(slope) & visible);
    }
    Store(weights + at, weight, Whole{});
    Store(slopes + at, slope, Whole{});
  }
}

// sums[key] += the sum over rows of weights[key][row] packed[row], from each run of strips that see the key.
void MixRows(const Problem& p, int64_t channels, const Rows& rows, const float* weights, const float* packed,
             Range keys, float* sums) {
  for (int64_t channel = 0; channel < channels; channel += kTileColumns) {
    for (int64_t key = keys.begin; key < keys.end; key += kTileRows) {
      Range run{};
      const auto add_run = [&] {
        if (run.empty()) return;
        Tile(weights + key % kBlockKeys * kScoreStride + run.begin, kFixed<kScoreStride>, kFixed<1>,
             packed + run.begin * p.pitch + channel, p.pitch, run.size(), sums + key * p.pitch + channel,
             p.pitch, true);
        run = {};
      };
      for (const Rows::Strip& strip : rows) {
        strip.seen.begin <= key&& key < strip.seen.end ? void(run = run.With(strip.rows)) : add_run();
      }
      add_run();
    }
  }
}

template <class T>
void MeetKeys(const Problem& p, const Head& head, const Rows& rows, const Gradient& gradient,
              const Meeting& meeting, int64_t first_key, float* dq, float* scratch) {
  const auto take = [&](int64_t floats) { return (scratch += floats) - floats; };
  const auto packed = [&] { return Packed{take(kBlockRows * p.pitch), take(p.pitch * kScoreStride)}; };
  const Packed q = packed(), dy = packed();
  float *k = take(kBlockKeys * p.pitch), *v = take(kBlockKeys * p.pitch);
  float *weights = take(kBlockKeys * kScoreStride), *slopes = take(kBlockKeys * kScoreStride);
  RowValues values;
  bool is_packed = false;

  for (int64_t start = first_key; start < rows.seen.end; start += meeting.parts * kBlockKeys) {
    const Range block = rows.seen.Within({start, start + kBlockKeys});
    if (!rows.MaySee(block)) continue;
    if (!is_packed) {
      rows.Pack<T>(p.q, p.head_dim, p.scale, q.rows, q.columns);
      rows.Pack<T>(gradient.dy, p.value_dim, 1.0f, dy.rows, dy.columns);
      ReadRowValues<T>(p, rows, gradient, dy.rows, values);
      is_packed = true;
    }
    PackKeys<T>(p, head, p.k, p.head_dim, block, k);
    PackKeys<T>(p, head, p.v, p.value_dim, block, v);
    for (const Rows::Strip& strip : rows) {
      const Range keys = strip.seen.Within(block);
      if (keys.empty()) continue;
      Score(p, p.head_dim, k, keys, q.columns, strip.rows, weights);
      Score(p, p.value_dim, v, keys, dy.columns, strip.rows, slopes);
      WithCase(p, strip, keys, [&](auto capped, auto masked) {
        for (int64_t row = strip.rows.begin; row < strip.rows.end; row += kLanes) {
          Weigh<capped, masked>(p, rows, values, row, keys, weights, slopes);
        }
      });
      Mix(p, p.head_dim, slopes, k, keys, strip.rows, dq);
    }
    MixRows(p, p.value_dim, rows, weights, dy.rows, block, meeting.dv);
    MixRows(p, p.head_dim, rows, slopes, q.rows, block, meeting.dk);
  }
}

template <class T>
void Meet(const Problem& p, const Head& head, const Gradient& gradient, const Meeting& meeting,
          float* scratch) {
  const bool is_first = meeting.round == 0, is_last = meeting.round == meeting.parts - 1;
  const int64_t first_key = (meeting.part + meeting.round) % meeting.parts * kBlockKeys;
  const int64_t key_step = meeting.parts * kBlockKeys;
  for (int64_t key = first_key; is_first && key < p.keys; key += key_step) {
    for (float* sums : {meeting.dk, meeting.dv})
      std::memset(sums + key * p.pitch, 0, kBlockKeys * p.pitch * sizeof(float));
  }

  for (int64_t first = meeting.part * kBlockRows; first < p.rows; first += meeting.parts * kBlockRows) {
    const Rows rows(p, head, first);
    float* dq = meeting.dq + first * p.pitch;
    if (is_first) std::memset(dq, 0, kBlockRows * p.pitch * sizeof(float));
    MeetKeys<T>(p, head, rows, gradient, meeting, first_key, dq, scratch);
    for (int64_t row = 0; is_last && row < rows.count; ++row) {
      if (!rows.Sees(row)) std::memset(dq + row * p.pitch, 0, p.pitch * sizeof(float));
      UnpackRow<T>(dq + row * p.pitch, p.scale, gradient.dq, p.head_dim, rows.places[row]);
    }
  }

  for (int64_t start = first_key; is_last && start < p.keys; start += key_step) {
    for (int64_t key = start; key < Least(start + kBlockKeys, p.keys); ++key) {
      UnpackRow<T>(meeting.dk + key * p.pitch, 1.0f, gradient.dk, p.head_dim, PlaceOfKey(p, head, key));
      UnpackRow<T>(meeting.dv + key * p.pitch, 1.0f, gradient.dv, p.value_dim, PlaceOfKey(p, head, key));
    }
  }
}

}  // namespace

template <>
void Differentiate<kIsa>(const Problem& p, const Head& head, const Gradient& gradient, const Meeting& meeting,
                         float* scratch) {
  WithElement(p.element, [&](auto t) { Meet<decltype(t)>(p, head, gradient, meeting, scratch); });
}

}  // namespace mco::attention
