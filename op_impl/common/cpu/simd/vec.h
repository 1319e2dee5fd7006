// A vector of floats for the instruction set that this file is being compiled for (MCO_ISA).
// Arithmetic uses the compiler's vector operators; vec_<isa>.h supplies what they cannot say.
// All of it has internal linkage, so that no instruction set's code can stand in for another's.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"

#define MCO_INLINE inline __attribute__((always_inline))
#define MCO_LAMBDA __attribute__((always_inline))

namespace mco {
namespace {

constexpr Isa kIsa = Isa::MCO_ISA;
constexpr int64_t kLanes = kIsa == Isa::avx512 ? 16 : kIsa == Isa::avx2 ? 8 : 4;
constexpr int64_t kCacheLine = 64;

typedef float Vec __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));
typedef uint32_t Bits __attribute__((vector_size(4 * kLanes)));
typedef uint16_t Shorts __attribute__((vector_size(2 * kLanes)));
typedef int8_t Bytes __attribute__((vector_size(kLanes)));

struct VecPair {
  Vec first, second;
};

MCO_INLINE Vec Splat(float value) { return value - Vec{}; }
MCO_INLINE Vec Abs(Vec v) { return Vec(Bits(v) & 0x7fffffffu); }

MCO_INLINE int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }

// The hardware's own prefetcher stops at each page boundary, and does not fill the first-level cache.
MCO_INLINE void Prefetch(const void* current) {
  constexpr uintptr_t kAhead = 1024;
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(current) + kAhead));
}

// Into the second-level cache.
MCO_INLINE void PrefetchFar(const void* address) { __builtin_prefetch(address, 0, 2); }

// Which lanes an access covers.
struct Whole {};
struct Tail {
  int64_t count;
};

}  // namespace
}  // namespace mco

#if defined(MCO_ISA_AVX512)
#include "op_impl/common/cpu/simd/vec_avx512.h"
#elif defined(MCO_ISA_AVX2)
#include "op_impl/common/cpu/simd/vec_avx2.h"
#elif defined(MCO_ISA_NEON)
#include "op_impl/common/cpu/simd/vec_neon.h"
#else
#include "op_impl/common/cpu/simd/vec_baseline.h"
#endif

namespace mco {
namespace {

template <class Raw>
MCO_INLINE Raw Read(const void* from, Whole) {
  Raw raw;
  std::memcpy(&raw, from, sizeof raw);
  return raw;
}

template <class Raw>
MCO_INLINE void Write(void* to, Raw raw, Whole) {
  std::memcpy(to, &raw, sizeof raw);
}

// Lanes past a tail read as zero and are not written.
template <class Raw>
MCO_INLINE Raw Read(const void* from, Tail tail) {
  Raw raw{};
  ReadBytes(raw, from, tail.count * (sizeof raw / kLanes));
  return raw;
}

template <class Raw>
MCO_INLINE void Write(void* to, Raw raw, Tail tail) {
  WriteBytes(to, raw, tail.count * (sizeof raw / kLanes));
}

template <class Lanes>
MCO_INLINE Vec Load(const float* from, Lanes lanes) {
  return Read<Vec>(from, lanes);
}

template <class Lanes>
MCO_INLINE Vec Load(const Half* from, Lanes lanes) {
  return FromHalf(Read<Shorts>(from, lanes));
}

template <class Lanes>
MCO_INLINE Vec Load(const BFloat* from, Lanes lanes) {
  return FromUpperHalves(Read<Shorts>(from, lanes));
}

// Load, for data that is read once and in order.
template <class T, class Lanes>
MCO_INLINE Vec LoadNext(const T* from, Lanes lanes) {
  Prefetch(from);
  return Load(from, lanes);
}

template <class Lanes>
MCO_INLINE void Store(float* to, Vec v, Lanes lanes) {
  Write(to, v, lanes);
}

template <class Lanes>
MCO_INLINE void Store(Half* to, Vec v, Lanes lanes) {
  Write(to, ToHalf(v), lanes);
}

// HalfUnit is what to add so that dropping the lower halves rounds to nearest even.
// A NaN is only cut short, since its payload could carry into the sign.
template <class Lanes>
MCO_INLINE void Store(BFloat* to, Vec v, Lanes lanes) {
  const Bits bits = Bits(v);
  Write(to, UpperHalves(v == v ? bits + HalfUnit(bits) : bits), lanes);
}

MCO_INLINE float SumOfLanes(Vec v) {
  for (int width = kLanes / 2; width > 0; width /= 2) {
    for (int i = 0; i < width; ++i) v[i] += v[i + width];
  }
  return v[0];
}

// Calls body(offset, lanes) over [0, count). The tail runs the same arithmetic as the rest,
// so an element's result does not depend on where it lies.
template <class Body>
MCO_INLINE void ForLanes(int64_t count, Body body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole{});
  if (i < count) body(i, Tail{count - i});
}

}  // namespace
}  // namespace mco
