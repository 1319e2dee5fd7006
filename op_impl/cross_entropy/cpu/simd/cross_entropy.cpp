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

struct NoCap {
  MCO_INLINE Vec operator()(Vec x) const { return x; }
  MCO_INLINE Vec Backward(Vec dy, Vec) const { return dy; }
};

struct SoftCap {
  MCO_INLINE Vec operator()(Vec x) const { return Tanh(x * inverse) * cap; }
  MCO_INLINE Vec Backward(Vec dy, Vec y) const { return dy * ((cap - y) * inverse) * ((cap + y) * inverse); }
  float cap, inverse;
};

// Calls body(logits, cap) with their own types.
template <class Body>
void WithLogits(const Token& token, Body body) {
  WithElement(token.element, [&](auto t) {
    const auto* logits = static_cast<const decltype(t)*>(token.logits);
    const float cap = token.options.softcap;
    cap > 0 ? body(logits, SoftCap{cap, 1 / cap}) : body(logits, NoCap{});
  });
}

bool IsIgnored(const Token& token) { return token.label == token.options.ignore_index; }
bool Counts(const Token& token) {
  return !IsIgnored(token) && token.label >= 0 && token.label < token.vocabulary;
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
TokenLoss Loss(const Token& token, const T* x, Cap cap) {
  const int64_t count = token.vocabulary;
  const float largest = cap(Splat(Largest(x, count)))[0], peak = largest < -FLT_MAX ? -FLT_MAX : largest;
  const double total = Sum(x, count, [&](Vec v) MCO_LAMBDA { return ExpOrZero(cap(v) - peak); });

  // A term whose weight is 0 is left out, as it may be infinite.
  const double smoothing = token.options.smoothing;
  double loss = __builtin_log(total);
  if (smoothing < 1) loss += (1 - smoothing) * (double{peak} - cap(Load(x + token.label, Tail{1}))[0]);
  if (smoothing > 0) {
    const float share = 1.0f / count;
    loss += smoothing * Sum(x, count, [&](Vec v) MCO_LAMBDA { return (peak - cap(v)) * share; });
  }
  return {static_cast<float>(loss), {total == total ? peak : kNan, static_cast<float>(total)}};
}

// Writes value(i, lanes) for the whole row, but `at_label` at the label.
template <class T, class Value>
void WriteRow(const Token& token, T* dx, bool stream, Vec at_label, Value value) {
  Output output(stream);
  ForPieces<T>(token.vocabulary, [&](int64_t start, int64_t count) MCO_LAMBDA {
    T* const to = output.Open(dx + start, count);
    ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA { Store(to + i, value(start + i, lanes), lanes); });
    if (token.label >= start && token.label < start + count)
      Store(to + (token.label - start), at_label, Tail{1});
    output.Close();
  });
}

template <class T, class Cap>
void Gradient(const Token& token, const T* x, Cap cap, Softmax softmax, float dloss, T* dx, bool stream) {
  const float smoothing = token.options.smoothing, uniform = smoothing / token.vocabulary;
  const Vec scale = Splat(dloss / softmax.total);
  const auto gradient = [=](Vec v, float target) MCO_LAMBDA {
    const Vec z = cap(v);
    return cap.Backward(Fma(ExpOrZero(z - softmax.peak), scale, Splat(-dloss * target)), z);
  };
  WriteRow(token, dx, stream, gradient(Load(x + token.label, Tail{1}), 1 - smoothing + uniform),
           [=](int64_t i, auto lanes) MCO_LAMBDA { return gradient(LoadNext(x + i, lanes), uniform); });
}

}  // namespace

template <>
TokenLoss CrossEntropyRow<kIsa>(const Token& token) {
  TokenLoss result{IsIgnored(token) ? 0 : kNan, {0, 1}};
  if (Counts(token)) WithLogits(token, [&](auto* x, auto cap) { result = Loss(token, x, cap); });
  return result;
}

template <>
void CrossEntropyGradRow<kIsa>(const Token& token, Softmax softmax, float dloss, void* dlogits, bool stream) {
  WithLogits(token, [&](auto* x, auto cap) {
    auto* const dx = static_cast<std::decay_t<decltype(*x)>*>(dlogits);
    if (Counts(token)) return Gradient(token, x, cap, softmax, dloss, dx, stream);
    const Vec fill = Splat(IsIgnored(token) ? 0 : kNan);
    WriteRow(token, dx, stream, fill, [=](int64_t, auto) MCO_LAMBDA { return fill; });
  });
}

}  // namespace mco
