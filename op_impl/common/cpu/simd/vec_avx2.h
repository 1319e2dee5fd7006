// AVX2's part of vec.h, with F16C and FMA.
#pragma once

#include <immintrin.h>

#include "op_impl/common/cpu/simd/vec_copied_tails.h"

namespace mco {
namespace {

constexpr bool kHasFma = true;
constexpr bool kCanStream = true;

MCO_INLINE Vec Fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
MCO_INLINE Vec Min(Vec a, Vec b) { return _mm256_min_ps(a, b); }

MCO_INLINE Vec FromHalf(Shorts s) { return _mm256_cvtph_ps(__m128i(s)); }
MCO_INLINE Shorts ToHalf(Vec v) { return Shorts(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }

MCO_INLINE Vec FromUpperHalves(Shorts s) {
  const Bits sources = Bits{0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000u + 0x01008080u;  // 0x80 gives a zero byte
  return Vec(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(__m128i(s)), __m256i(sources)));
}

MCO_INLINE Shorts UpperHalves(Bits b) {
  const __m256i gathered = _mm256_shuffle_epi8(__m256i(b), _mm256_set1_epi64x(0x0f0e0b0a07060302));
  return Shorts(_mm256_castsi256_si128(_mm256_permute4x64_epi64(gathered, 0x08)));
}

MCO_INLINE Bits HalfUnit(Bits b) { return ((b >> 16) & 1u) + 0x7fffu; }

MCO_INLINE Bytes LowBytes(Bits b) {
  const __m256i gathered = _mm256_shuffle_epi8(__m256i(b), _mm256_set1_epi32(0x0c080400));
  return Bytes(_mm_cvtsi128_si64(
      _mm_unpacklo_epi32(_mm256_castsi256_si128(gathered), _mm256_extracti128_si256(gathered, 1))));
}

MCO_INLINE Vec SwapNeighbours(Vec v) { return _mm256_permute_ps(v, 0xb1); }

// AVX2 shuffles within 128-bit halves; exchanging the middle quarters puts the lanes in order.
MCO_INLINE Vec SwapMiddleQuarters(Vec v) { return Vec(_mm256_permute4x64_pd(__m256d(v), 0xd8)); }

MCO_INLINE VecPair Unzip(Vec low, Vec high) {
  return {SwapMiddleQuarters(_mm256_shuffle_ps(low, high, 0x88)),
          SwapMiddleQuarters(_mm256_shuffle_ps(low, high, 0xdd))};
}

MCO_INLINE VecPair Zip(Vec a, Vec b) {
  a = SwapMiddleQuarters(a);
  b = SwapMiddleQuarters(b);
  return {_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b)};
}

MCO_INLINE void WriteLineAroundCache(char* to, const char* from) {
  for (int half = 0; half < 2; ++half) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to) + half,
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from) + half));
  }
}
MCO_INLINE void FinishStreaming() { _mm_sfence(); }

}  // namespace
}  // namespace mco
