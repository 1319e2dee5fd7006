// The peak is found first, so the gradient's exponentials are the very ones that were summed.
#include "op_impl/cross_entropy/cpu/cross_entropy.h"

#include <cfloat>

#include "op_impl/common/cpu/simd/exp.h"
#include "op_impl/common/cpu/simd/output.h"

namespace mco {
namespace {

constexpr float kNan = __builtin_nanf("");

MCO_INLINE Vec Within(Whole, Vec v, float) { return v; }

MCO_INLINE Vec Within(Tail tail, Vec v, float elsewhere) {
  Ints lane{};
  for (int i = 0; i < kLanes; ++i) lane[i] = i;
  return lane < static_cast<int32_t>(tail.count) ? v : Splat(elsewhere);
}

// Exponentials below e^-44 are 0, since subnormal gradients would slow the matrix products that follow.
MCO_INLINE Vec ExpOrZero(Vec x) { return Exp(x < -44.0f ? Splat(-88.0f) : x); }

// For a product with such an exponential, where 0 * -inf would be NaN.
MCO_INLINE Vec Finite(Vec exponent) { return exponent < -88.0f ? Splat(-88.0f) : exponent; }

struct NoCap {
  MCO_INLINE Vec operator()(Vec x) const { return x; }
  MCO_INLINE Vec Backward(Vec dy, Vec) const { return dy; }
};

struct SoftCap {
  MCO_INLINE Vec operator()(Vec x) const { return Tanh(x * inverse) * cap; }
  MCO_INLINE Vec Backward(Vec dy, Vec y) const { return dy * ((cap - y) * inverse) * ((cap + y) * inverse); }
  float cap, inverse;
};

struct Temperature {
  MCO_INLINE Vec operator()(Vec x) const { return x * inverse; }
  float inverse;
};

// Calls body(logits, cap) with their own types.
template <class Body>
void WithLogits(const Token& token, Body body) {
  WithElement(token.element, [&](auto t) {
    const auto* logits = static_cast<const decltype(t)*>(token.logits);
    if (token.options.FindsEntropy()) return body(logits, Temperature{1 / token.options.temperature});
    const float cap = token.options.softcap;
    cap > 0 ? body(logits, SoftCap{cap, 1 / cap}) : body(logits, NoCap{});
  });
}

int64_t Vocabulary(const Token& token) { return token.options.Vocabulary(token.width); }
bool IsIgnored(const Token& token) { return token.label == token.options.ignore_index; }
bool Counts(const Token& token) {
  return !IsIgnored(token) && token.label >= 0 && token.label < Vocabulary(token);
}

// Of a label that counts. It may lie outside the row.
int64_t LabelColumn(const Token& token) { return token.label - token.options.start; }

template <class T>
MCO_INLINE Vec LogitAtLabel(const Token& token, const T* x) {
  const int64_t column = LabelColumn(token);
  return column >= 0 && column < token.width ? Load(x + column, Tail{1}) : Vec{};
}

constexpr int64_t kRun = 4;  // vectors

// Calls body(offset, lanes, index in the run) over [0, count), and end() after each run of vectors.
template <class Body, class End>
MCO_INLINE void ForRuns(int64_t count, Body body, End end) {
  int64_t start = 0;
  for (; start + kRun * kLanes <= count; start += kRun * kLanes) {
#pragma GCC unroll 4
    for (int64_t k = 0; k < kRun; ++k) body(start + k * kLanes, Whole{}, k);
    end();
  }
  ForLanes(count - start, [&](int64_t i, auto lanes) MCO_LAMBDA { body(start + i, lanes, 0); });
  end();
}

// Passes over NaN.
template <class T>
float Largest(const T* x, int64_t count) {
  Vec most[kRun];
  for (Vec& each : most) each = Splat(-__builtin_inff());
  const auto take = [&](int64_t i, auto lanes, int64_t k) MCO_LAMBDA {
    const Vec v = Within(lanes, LoadNext(x + i, lanes), -__builtin_inff());
    most[k] = v > most[k] ? v : most[k];
  };
  ForRuns(count, take, [] {});
  for (Vec each : most) most[0] = each > most[0] ? each : most[0];
  float largest = most[0][0];
  for (int i = 1; i < kLanes; ++i) largest = most[0][i] > largest ? most[0][i] : largest;
  return largest;
}

// The sum of term(x) over a row. Only a run is added in float32.
template <class T, class Term>
double Sum(const T* x, int64_t count, Term term) {
  double sums[kLanes] = {};
  Vec run{};
  ForRuns(
      count,
      [&](int64_t i, auto lanes, int64_t) MCO_LAMBDA { run += Within(lanes, term(Load(x + i, lanes)), 0); },
      [&]() MCO_LAMBDA {
        for (int i = 0; i < kLanes; ++i) sums[i] += run[i];
        run = Vec{};
      });
  for (int i = 1; i < kLanes; ++i) sums[0] += sums[i];
  return sums[0];
}

template <class T, class Cap>
Part Measure(const Token& token, const T* x, Cap cap) {
  const int64_t count = token.width;
  const float largest = cap(Splat(Largest(x, count)))[0], peak = largest < -FLT_MAX ? -FLT_MAX : largest;
  const double total = Sum(x, count, [&](Vec v) MCO_LAMBDA { return ExpOrZero(cap(v) - peak); });
  double extra = 0;
  if constexpr (std::is_same_v<Cap, Temperature>) {
    extra = Sum(x, count, [&](Vec v) MCO_LAMBDA { return ExpOrZero(cap(v) - peak) * Finite(cap(v) - peak); });
  } else if (token.options.smoothing > 0) {
    const float share = 1.0f / Vocabulary(token);
    extra = double{peak} * count / Vocabulary(token) -
            Sum(x, count, [&](Vec v) MCO_LAMBDA { return (peak - cap(v)) * share; });
  }
  return {total == total ? peak : kNan, total, cap(LogitAtLabel(token, x))[0], extra};
}

// Writes value(i, lanes) for the whole row, but `at_label` in the column `label`.
template <class T, class Value>
void WriteRow(int64_t width, T* dx, bool stream, int64_t label, Vec at_label, Value value) {
  Output output(stream);
  ForPieces<T>(width, [&](int64_t start, int64_t count) MCO_LAMBDA {
    T* const to = output.Open(dx + start, count);
    ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA { Store(to + i, value(start + i, lanes), lanes); });
    if (label >= start && label < start + count) Store(to + (label - start), at_label, Tail{1});
    output.Close();
  });
}

// A logit's gradient, as a function of the logit and of its target probability.
template <class Cap>
auto GradientOf(Cap cap, Softmax softmax, TokenGradient given) {
  const Vec scale = Splat(given.dloss / softmax.total);
  return [=](Vec v, float target) MCO_LAMBDA {
    const Vec z = cap(v);
    return cap.Backward(Fma(ExpOrZero(z - softmax.peak), scale, Splat(-given.dloss * target)), z);
  };
}

// With s = z - peak, the entropy's share is  -p (s - log(total) + entropy).
auto GradientOf(Temperature scaled, Softmax softmax, TokenGradient given) {
  const float dloss = given.dloss * scaled.inverse, dentropy = given.dentropy * scaled.inverse;
  const double mean_exponent = __builtin_log(softmax.total) - softmax.entropy;
  const Vec base = Splat((dloss + dentropy * mean_exponent) / softmax.total);
  const Vec rate = Splat(-dentropy / softmax.total);
  return [=](Vec v, float target) MCO_LAMBDA {
    const Vec s = scaled(v) - softmax.peak;
    return Fma(ExpOrZero(s), Fma(Finite(s), rate, base), Splat(-dloss * target));
  };
}

}  // namespace

template <>
Part MeasureRow<kIsa>(const Token& token) {
  const float fill = IsIgnored(token) ? 0 : kNan;
  Part part{0, token.options.start == 0 ? 1.0 : 0.0, fill, fill};
  if (Counts(token)) WithLogits(token, [&](auto* x, auto cap) { part = Measure(token, x, cap); });
  return part;
}

template <>
void GradientRow<kIsa>(const Token& token, Softmax softmax, TokenGradient given, void* dlogits, bool stream) {
  WithLogits(token, [&](auto* x, auto cap) {
    auto* const dx = static_cast<std::decay_t<decltype(*x)>*>(dlogits);
    if (!Counts(token)) {
      const Vec fill = Splat(IsIgnored(token) ? 0 : kNan);
      return WriteRow(token.width, dx, stream, -1, fill, [=](int64_t, auto) MCO_LAMBDA { return fill; });
    }
    const float smoothing = token.options.smoothing, uniform = smoothing / Vocabulary(token);
    const auto gradient = GradientOf(cap, softmax, given);
    WriteRow(token.width, dx, stream, LabelColumn(token),
             gradient(LogitAtLabel(token, x), 1 - smoothing + uniform),
             [=](int64_t i, auto lanes) MCO_LAMBDA { return gradient(LoadNext(x + i, lanes), uniform); });
  });
}

}  // namespace mco
