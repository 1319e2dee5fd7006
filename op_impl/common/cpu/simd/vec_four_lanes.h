// The part of vec.h that NEON and the baseline share: the compiler finds these instructions itself.
#pragma once

#include "op_impl/common/cpu/simd/vec_copied_tails.h"

namespace mco {
namespace {

constexpr bool kCanStream = false;

MCO_INLINE Vec FromUpperHalves(Shorts s) { return Vec(__builtin_convertvector(s, Bits) << 16); }
MCO_INLINE Shorts UpperHalves(Bits b) { return __builtin_convertvector(b >> 16, Shorts); }
MCO_INLINE Bits HalfUnit(Bits b) { return ((b >> 16) & 1u) + 0x7fffu; }
MCO_INLINE Bytes LowBytes(Bits b) { return __builtin_convertvector(b, Bytes); }

MCO_INLINE Vec SwapNeighbours(Vec v) { return Vec{v[1], v[0], v[3], v[2]}; }
MCO_INLINE VecPair Unzip(Vec l, Vec h) { return {Vec{l[0], l[2], h[0], h[2]}, Vec{l[1], l[3], h[1], h[3]}}; }
MCO_INLINE VecPair Zip(Vec a, Vec b) { return {Vec{a[0], b[0], a[1], b[1]}, Vec{a[2], b[2], a[3], b[3]}}; }

MCO_INLINE void WriteLineAroundCache(char* to, const char* from) { std::memcpy(to, from, kCacheLine); }
MCO_INLINE void FinishStreaming() {}

}  // namespace
}  // namespace mco
