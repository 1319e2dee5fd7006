// A row in steps of two vectors, whose lanes are in whichever order is cheapest for the dtype:
// bfloat16's even elements and then its odd ones, which takes no shuffle; the other dtypes' as they lie.
#pragma once

#include <type_traits>

#include "op_impl/common/cpu/simd/vec.h"

namespace mco {
namespace {

constexpr int64_t kStep = 2 * kLanes;

MCO_INLINE VecPair operator+(VecPair a, VecPair b) { return {a.first + b.first, a.second + b.second}; }
MCO_INLINE VecPair operator*(VecPair a, VecPair b) { return {a.first * b.first, a.second * b.second}; }
MCO_INLINE VecPair operator*(VecPair a, float b) { return {a.first * b, a.second * b}; }
MCO_INLINE VecPair Fma(VecPair a, VecPair b, VecPair c) {
  return {Fma(a.first, b.first, c.first), Fma(a.second, b.second, c.second)};
}

// Of all lanes, pairwise.
MCO_INLINE float Total(VecPair v) {
  typedef float Four __attribute__((vector_size(16)));
  const Vec sum = v.first + v.second;
  Four parts[kLanes / 4];
  std::memcpy(parts, &sum, sizeof sum);
  for (int half = kLanes / 8; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) parts[i] += parts[i + half];
  }
  const Four pairs = parts[0] + Four{parts[0][2], parts[0][3], parts[0][2], parts[0][3]};
  return pairs[0] + pairs[1];
}

// Calls body(offset, lanes) for the steps of [0, count), and ahead(offset) before every other one.
// A Tail counts elements of the whole step.
template <class Body, class Ahead>
MCO_INLINE void ForSteps(int64_t count, Body body, Ahead ahead) {
  int64_t i = 0;
  for (const int64_t whole = count & -(2 * kStep); i != whole; i += 2 * kStep) {
    ahead(i);
    body(i, Whole{});
    body(i + kStep, Whole{});
  }
  if (i == count) return;
  ahead(i);
  if (i + kStep <= count) body(i, Whole{}), i += kStep;
  if (i < count) body(i, Tail{count - i});
}

template <class Body>
MCO_INLINE void ForSteps(int64_t count, Body body) {
  ForSteps(count, body, [](int64_t) {});
}

template <class T>
MCO_INLINE void PrefetchStep(const T* from) {
  for (size_t at = 0; at < kStep * sizeof(T); at += kCacheLine) Prefetch(from + at / sizeof(T));
}

// Fetches two steps into the second-level cache.
template <class T>
MCO_INLINE void RequestSteps(const T* from) {
  for (size_t at = 0; at < 2 * kStep * sizeof(T); at += kCacheLine) PrefetchFar(from + at / sizeof(T));
}

MCO_INLINE Whole FirstVector(Whole lanes) { return lanes; }
MCO_INLINE Whole SecondVector(Whole lanes) { return lanes; }
MCO_INLINE Tail FirstVector(Tail tail) { return {Least(tail.count, kLanes)}; }
MCO_INLINE Tail SecondVector(Tail tail) { return {tail.count - FirstVector(tail).count}; }

template <class T, class Lanes>
MCO_INLINE VecPair LoadInOrder(const T* from, Lanes lanes) {
  return {Load(from, FirstVector(lanes)), Load(from + kLanes, SecondVector(lanes))};
}

template <class T, class Lanes>
MCO_INLINE void StoreInOrder(T* to, VecPair v, Lanes lanes) {
  Store(to, v.first, FirstVector(lanes));
  Store(to + kLanes, v.second, SecondVector(lanes));
}

// From the elements' order to T's, and back.
template <class T>
MCO_INLINE VecPair Arrange(VecPair v) {
  return std::is_same_v<T, BFloat> ? Unzip(v.first, v.second) : v;
}

template <class T>
MCO_INLINE VecPair Restore(VecPair v) {
  return std::is_same_v<T, BFloat> ? Zip(v.first, v.second) : v;
}

template <class T, class Lanes>
MCO_INLINE VecPair LoadStep(const T* from, Lanes lanes) {
  if constexpr (std::is_same_v<T, BFloat>) {
    Vec raw{};
    if constexpr (std::is_same_v<Lanes, Whole>) {
      raw = Read<Vec>(from, lanes);
    } else {
      ReadBytes(raw, from, lanes.count * sizeof(T));
    }
    return {Vec(Bits(raw) << 16), Vec(Bits(raw) & 0xffff0000u)};
  } else {
    return LoadInOrder(from, lanes);
  }
}

// The lower halves of `even`'s lanes, and the upper halves of `odd`'s.
MCO_INLINE Bits Blend(Bits even, Bits odd) {
#if defined(MCO_ISA_AVX2)
  return Bits(_mm256_blend_epi16(__m256i(even), __m256i(odd), 0xaa));
#else
  return (even & 0xffffu) | (odd & 0xffff0000u);
#endif
}

// Rounds to nearest even, both vectors at once. A NaN's lower half must be zero, or it could carry into the
// sign: it is, of every NaN that arithmetic makes or that comes from a bfloat16.
MCO_INLINE Vec ToBFloats(VecPair v) {
  typedef int16_t Signed __attribute__((vector_size(sizeof(Vec))));
  typedef uint16_t Unsigned __attribute__((vector_size(sizeof(Vec))));
  const Bits even = Bits(v.first), odd = Bits(v.second);
  const Unsigned upper = Unsigned(Blend(even >> 16, odd)), lower = Unsigned(Blend(even, odd << 16));
  return Vec(upper - Unsigned(Signed((lower | (upper & 1)) ^ 0x8000) > 0));
}

// Output stages its results so as to stream whole lines. These kernels are too short for that copy, and write
// fast enough for the processor to join their pieces into lines. That takes rows of whole, aligned steps,
// and one output at a time: two that take turns are ten times slower.
constexpr int64_t kStreamedBytes = 16;

template <class T>
MCO_INLINE bool CanStream(const T* rows, int64_t width) {
  return kCanStream && reinterpret_cast<uintptr_t>(rows) % kStreamedBytes == 0 && width % kStep == 0;
}

template <class Raw>
MCO_INLINE void WriteWhole(void* to, Raw raw, [[maybe_unused]] bool stream) {
#if defined(MCO_ISA_AVX2) || defined(MCO_ISA_AVX512)
  if (stream) {
    __m128i pieces[sizeof raw / kStreamedBytes];
    std::memcpy(pieces, &raw, sizeof raw);
    for (size_t i = 0; i < sizeof raw / kStreamedBytes; ++i)
      _mm_stream_si128(static_cast<__m128i*>(to) + i, pieces[i]);
    return;
  }
#endif
  Write(to, raw, Whole{});
}

template <class T>
MCO_INLINE void StoreStep(T* to, VecPair v, Whole, bool stream) {
  if constexpr (std::is_same_v<T, BFloat>) {
    WriteWhole(to, ToBFloats(v), stream);
  } else if constexpr (std::is_same_v<T, Half>) {
    WriteWhole(to, ToHalf(v.first), stream);
    WriteWhole(to + kLanes, ToHalf(v.second), stream);
  } else {
    WriteWhole(to, v.first, stream);
    WriteWhole(to + kLanes, v.second, stream);
  }
}

template <class T>
MCO_INLINE void StoreStep(T* to, VecPair v, Tail tail, bool /*stream*/) {
  if constexpr (std::is_same_v<T, BFloat>) {
    WriteBytes(to, ToBFloats(v), tail.count * sizeof(T));
  } else {
    StoreInOrder(to, v, tail);
  }
}

}  // namespace
}  // namespace mco
