// AVX-512's part of vec.h.
#pragma once

// GCC 12 warns about the deliberately undefined operands inside its own intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

namespace mco {
namespace {

constexpr bool kHasFma = true;
constexpr bool kCanStream = true;

MCO_INLINE Vec Fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
MCO_INLINE Vec Min(Vec a, Vec b) { return _mm512_min_ps(a, b); }

MCO_INLINE Vec FromHalf(Shorts s) { return _mm512_cvtph_ps(__m256i(s)); }
MCO_INLINE Shorts ToHalf(Vec v) { return Shorts(_mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }

MCO_INLINE Vec FromUpperHalves(Shorts s) {
  const Ints sources = Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} << 16;
  return Vec(
      _mm512_maskz_permutexvar_epi16(0xaaaaaaaa, __m512i(sources), _mm512_castsi256_si512(__m256i(s))));
}

MCO_INLINE Shorts UpperHalves(Bits b) {
  const Shorts odd = {1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
  return Shorts(
      _mm512_castsi512_si256(_mm512_permutexvar_epi16(_mm512_castsi256_si512(__m256i(odd)), __m512i(b))));
}

MCO_INLINE Bits HalfUnit(Bits b) {
  const __mmask16 odd = _mm512_test_epi32_mask(__m512i(b), _mm512_set1_epi32(0x10000));
  return Bits(_mm512_mask_blend_epi32(odd, _mm512_set1_epi32(0x7fff), _mm512_set1_epi32(0x8000)));
}

MCO_INLINE Bytes LowBytes(Bits b) { return Bytes(_mm512_cvtepi32_epi8(__m512i(b))); }

MCO_INLINE Vec SwapNeighbours(Vec v) { return _mm512_permute_ps(v, 0xb1); }

MCO_INLINE VecPair Unzip(Vec low, Vec high) {
  const Ints even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  return {_mm512_permutex2var_ps(low, __m512i(even), high),
          _mm512_permutex2var_ps(low, __m512i(even + 1), high)};
}

MCO_INLINE VecPair Zip(Vec a, Vec b) {
  const Ints low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
  return {_mm512_permutex2var_ps(a, __m512i(low), b), _mm512_permutex2var_ps(a, __m512i(low + 8), b)};
}

MCO_INLINE uint64_t FirstBytes(int64_t bytes) { return bytes >= 64 ? ~0ull : (1ull << bytes) - 1; }
MCO_INLINE void ReadBytes(Vec& v, const void* from, int64_t n) {
  v = Vec(_mm512_maskz_loadu_epi8(FirstBytes(n), from));
}
MCO_INLINE void ReadBytes(Shorts& s, const void* from, int64_t n) {
  s = Shorts(_mm256_maskz_loadu_epi8(FirstBytes(n), from));
}
MCO_INLINE void WriteBytes(void* to, Vec v, int64_t n) {
  _mm512_mask_storeu_epi8(to, FirstBytes(n), __m512i(v));
}
MCO_INLINE void WriteBytes(void* to, Shorts s, int64_t n) {
  _mm256_mask_storeu_epi8(to, FirstBytes(n), __m256i(s));
}
MCO_INLINE void WriteBytes(void* to, Bytes b, int64_t n) {
  _mm_mask_storeu_epi8(to, FirstBytes(n), __m128i(b));
}

MCO_INLINE void WriteLineAroundCache(char* to, const char* from) {
  _mm512_stream_si512(reinterpret_cast<__m512i*>(to), _mm512_loadu_si512(from));
}
MCO_INLINE void FinishStreaming() { _mm_sfence(); }

}  // namespace
}  // namespace mco
