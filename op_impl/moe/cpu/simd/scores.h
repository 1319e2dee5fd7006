// A token's scores, and the gradient through them. Rows of scratch are whole vectors, and 0 past the last
// expert.
#pragma once

#include "op_impl/common/cpu/simd/exp.h"
#include "op_impl/moe/cpu/moe.h"

namespace mco {
namespace {

MCO_INLINE Vec Larger(Vec a, Vec b) { return a > b ? a : b; }

MCO_INLINE Vec Root(Vec v) {
#if defined(MCO_ISA_AVX512)
  return _mm512_maskz_sqrt_ps(0xffff, v);
#elif defined(MCO_ISA_AVX2)
  return _mm256_sqrt_ps(v);
#else
  for (int lane = 0; lane < kLanes; ++lane) v[lane] = __builtin_sqrtf(v[lane]);
  return v;
#endif
}

MCO_INLINE Ints LaneNumbers() {
  Ints numbers{};
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

// Each lane changes places with the one that is kDistance away.
template <int kDistance, class V>
MCO_INLINE V Exchanged(V v) {
#ifdef __clang__
  V other{};
  for (int lane = 0; lane < kLanes; ++lane) other[lane] = v[lane ^ kDistance];
  return other;
#else
  return __builtin_shuffle(v, LaneNumbers() ^ kDistance);
#endif
}

// The largest lane, in every lane.
template <int kDistance = kLanes / 2, class V>
MCO_INLINE V Peak(V v) {
  const V other = Exchanged<kDistance>(v), larger = other > v ? other : v;
  if constexpr (kDistance > 1) return Peak<kDistance / 2>(larger);
  return larger;
}

// Puts `filler` in the lanes past a tail.
MCO_INLINE Vec Padded(Vec v, float, Whole) { return v; }
MCO_INLINE Vec Padded(Vec v, float filler, Tail tail) {
  return LaneNumbers() < static_cast<int32_t>(tail.count) ? v : Splat(filler);
}

// Calls body(offset) for each whole vector of a row of scratch.
template <class Body>
MCO_INLINE void ForVectors(int64_t count, Body body) {
  for (int64_t i = 0; i < count; i += kLanes) body(i);
}

MCO_INLINE Vec At(const float* row) { return Load(row, Whole{}); }

// The sum of term(offset) over a row, in runs so that a long one rounds little.
template <class Term>
MCO_INLINE float SumOf(int64_t count, Term term) {
  constexpr int64_t kRun = 16 * kLanes;
  Vec total{};
  for (int64_t first = 0; first < count; first += kRun) {
    Vec run{};
    ForVectors(Least(kRun, count - first), [&](int64_t i) MCO_LAMBDA { run += term(first + i); });
    total += run;
  }
  return SumOfLanes(total);
}

MCO_INLINE float Sum(const float* row, int64_t count) {
  return SumOf(count, [&](int64_t i) MCO_LAMBDA { return At(row + i); });
}

MCO_INLINE float Dot(const float* a, const float* b, int64_t count) {
  return SumOf(count, [&](int64_t i) MCO_LAMBDA { return At(a + i) * At(b + i); });
}

// log(1 + e) for e from 0 to 1, as the series of 2 atanh(e / (2 + e)).
MCO_INLINE Vec Log1p(Vec e) {
  const Vec z = e / (2 + e), square = z * z;
  Vec p = Splat(2.0f / 13);
  for (float odd : {11.0f, 9.0f, 7.0f, 5.0f, 3.0f, 1.0f}) p = Fma(p, square, Splat(2 / odd));
  return p * z;
}

template <class T>
void Softmax(const T* logits, int64_t count, float* scores) {
  constexpr float kNothing = -__builtin_inff();
  Vec peaks = Splat(kNothing);
  ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec x = Padded(LoadNext(logits + i, lanes), kNothing, lanes);
    Store(scores + i, x, Whole{});
    peaks = Larger(x, peaks);
  });
  const Vec peak = Peak(peaks);
  const float total = SumOf(count, [&](int64_t i) MCO_LAMBDA {
    const Vec e = Exp(At(scores + i) - peak);
    Store(scores + i, e, Whole{});
    return e;
  });
  ForVectors(count, [&](int64_t i) MCO_LAMBDA { Store(scores + i, At(scores + i) / total, Whole{}); });
}

// With kSlopes, also each score's derivative by its own logit. The softmax has none of those.
template <bool kSlopes, class T>
void Score(const MoeArgs& args, int64_t row, float* scores, float* slopes = nullptr) {
  const T* logits = static_cast<const T*>(args.logits) + row * args.experts;
  if (args.score == kMoeSoftmax) return Softmax(logits, args.experts, scores);
  const bool is_sigmoid = args.score == kMoeSigmoid;
  ForLanes(args.experts, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec x = LoadNext(logits + i, lanes), e = Exp(-Abs(x));
    const Vec sigmoid = (x < 0 ? e : Splat(1)) / (1 + e);
    const Vec score = is_sigmoid ? sigmoid : Root(Larger(x, Vec{}) + Log1p(e));
    Store(scores + i, Padded(score, 0, lanes), Whole{});
    if constexpr (kSlopes) {
      const Vec slope =
          is_sigmoid ? e / ((1 + e) * (1 + e)) : sigmoid / (2 * Larger(score, Splat(kMoeLeastRoot)));
      Store(slopes + i, slope, Whole{});
    }
  });
}

// Writes the logits' gradient, given the scores'.
template <class T>
void ThroughScores(const MoeArgs& args, const float* scores, const float* slopes, const float* gradient,
                   T* dlogits) {
  const bool is_softmax = args.score == kMoeSoftmax;
  const float mean = is_softmax ? Dot(gradient, scores, args.experts) : 0;
  const float* factors = is_softmax ? scores : slopes;
  ForLanes(args.experts, [&](int64_t i, auto lanes) MCO_LAMBDA {
    Store(dlogits + i, (At(gradient + i) - mean) * At(factors + i), lanes);
  });
}

}  // namespace
}  // namespace mco
