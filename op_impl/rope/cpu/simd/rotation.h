// The rotation of one head, and the walk over the heads of a block of tokens.
#pragma once

#include "op_impl/common/cpu/simd/steps.h"
#include "op_impl/rope/cpu/rope.h"

namespace mco {
namespace {

// Channels go in steps, whose lanes are in the order that suits the dtype `Order`; see steps.h.
template <class Order>
MCO_INLINE VecPair SwapPairs(VecPair v) {
  if constexpr (std::is_same_v<Order, BFloat>) return {v.second, v.first};
  return {SwapNeighbours(v.first), SwapNeighbours(v.second)};
}

template <class Order, class W, class Lanes>
MCO_INLINE VecPair LoadTable(const W* from, Lanes lanes) {
  PrefetchStep(from);
  if constexpr (std::is_same_v<Order, W>) return LoadStep(from, lanes);
  const VecPair v = LoadInOrder(from, lanes);
  if constexpr (!std::is_same_v<Order, BFloat>) return v;
  const Vec nan = Splat(__builtin_nanf(""));  // without a payload, which ToBFloats could round away
  return Arrange<Order>({v.first == v.first ? v.first : nan, v.second == v.second ? v.second : nan});
}

// In either direction, y = x * own + (x's partner) * other. A token's factors are worked out from its
// table rows once, for all heads: a step of `own`, then one of `other`, and so on. With half pairing each
// half starts a new step. The formulas are in tiling/rope_shape.h.
template <class Order, class W>
void PrepareFactors(const RopeProblem& p, const W* cos, const W* sin, float* factors) {
  const auto put = [](float* to, VecPair own, VecPair other) MCO_LAMBDA {
    StoreInOrder(to, own, Whole{});
    StoreInOrder(to + kStep, other, Whole{});
  };
  const float sign = p.inverse ? -1 : 1;
  if (p.interleaved) {
    Vec alternating;
    for (int lane = 0; lane < kLanes; ++lane) alternating[lane] = lane % 2 == 0 ? -sign : sign;
    const VecPair signs = Arrange<Order>({alternating, alternating});
    return ForSteps(p.rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA {
      const VecPair forward = LoadTable<Order>(sin + i, lanes) * signs;
      put(factors + 2 * i, LoadTable<Order>(cos + i, lanes),
          p.backward ? SwapPairs<Order>(forward) : forward);
    });
  }
  const int64_t half = p.rotary_dim / 2;
  ForSteps(half, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const VecPair a = LoadTable<Order>(sin + i, lanes) * -sign,
                  b = LoadTable<Order>(sin + half + i, lanes) * sign;
    put(factors + 2 * i, LoadTable<Order>(cos + i, lanes), p.backward ? b : a);
    put(factors + PaddedFactors(half) + 2 * i, LoadTable<Order>(cos + half + i, lanes), p.backward ? a : b);
  });
}

// Fills tokens.factors.
template <class Order>
void PrepareBlock(const RopeArgs& args, const RopeTokens& tokens) {
  const RopeProblem p = args.problem;
  WithElement(args.table_element, [&](auto element) {
    const auto *cos = static_cast<const decltype(element)*>(args.cos),
               *sin = static_cast<decltype(cos)>(args.sin);
    for (int64_t i = 0; i < tokens.count; ++i) {
      if (tokens.rows[i] < 0) continue;
      const int64_t row = tokens.rows[i] * p.rotary_dim;
      PrepareFactors<Order>(p, cos + row, sin + row, tokens.factors + i * FactorsOfToken(p.rotary_dim));
    }
  });
}

// Null for a token that has no row of the tables.
MCO_INLINE const float* FactorsOf(const RopeTokens& tokens, int64_t token, int64_t rotary_dim) {
  return tokens.rows[token] >= 0 ? tokens.factors + token * FactorsOfToken(rotary_dim) : nullptr;
}

constexpr int64_t kMostStreamedHalf = 512;

// Calls put(offset, result, lanes) for the rotated channels, which get(offset, lanes) gives.
// `kStreams` puts them in the order of memory, as writing around the cache needs. A half then has whole
// steps, and at most kMostStreamedHalf channels.
template <class Order, bool kInterleaved, bool kStreams = false, class Get, class Put>
MCO_INLINE void Turn(const float* factors, int64_t rotary_dim, Get get, Put put) {
  const auto mix = [](const float* step, VecPair v, VecPair partner) MCO_LAMBDA {
    return Fma(v, LoadInOrder(step, Whole{}), partner * LoadInOrder(step + kStep, Whole{}));
  };
  const int64_t half = rotary_dim / 2;
  const float* second = factors + PaddedFactors(half);
  VecPair later[kStreams ? kMostStreamedHalf / kStep : 1];
  ForSteps(kInterleaved ? rotary_dim : half, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const VecPair a = get(i, lanes), b = kInterleaved ? SwapPairs<Order>(a) : get(half + i, lanes);
    put(i, mix(factors + 2 * i, a, b), lanes);
    if (kInterleaved) return;
    const VecPair turned = mix(second + 2 * i, b, a);
    if (kStreams) {
      later[i / kStep] = turned;
    } else {
      put(half + i, turned, lanes);
    }
  });
  if (kInterleaved || !kStreams) return;
  for (int64_t i = 0; i < half; i += kStep) put(half + i, later[i / kStep], Whole{});
}

// Calls body(row, token) for each head of the tokens in a tensor, in the order of memory. `row` counts the
// tensor's heads, and `token` the block's tokens.
template <class Body>
MCO_INLINE void ForRows(const RopeProblem p, int tensor, const RopeTokens tokens, Body body) {
  const int64_t heads = p.heads[tensor], head_stride = p.heads_outside ? p.inner : 1;
  int64_t starts[kRopeBlock];  // of each token's first head
  for (int64_t i = 0; i < tokens.count; ++i) {
    const int64_t token = tokens.first + i, inner = p.heads_outside ? token % p.inner : 0;
    starts[i] = (token - inner) * heads + inner;
  }
  const int64_t slow = p.heads_outside ? heads : tokens.count, fast = p.heads_outside ? tokens.count : heads;
  for (int64_t a = 0; a < slow; ++a) {
    for (int64_t b = 0; b < fast; ++b) {
      const int64_t token = p.heads_outside ? b : a, head = p.heads_outside ? a : b;
      body(starts[token] + head * head_stride, token);
    }
  }
}

// The same with body(the head's first element, FactorsOf its token).
template <class Body>
MCO_INLINE void ForHeads(const RopeProblem p, int tensor, const RopeTokens tokens, Body body) {
  ForRows(p, tensor, tokens, [&](int64_t row, int64_t token) MCO_LAMBDA {
    body(row * p.head_dim, FactorsOf(tokens, token, p.rotary_dim));
  });
}

template <class T>
MCO_INLINE void PassThrough(const T* x, T* y, int64_t count, bool stream) {
  constexpr int64_t kVector = sizeof(Vec) / sizeof(T);
  int64_t i = 0;
  for (; i + kVector <= count; i += kVector) WriteWhole(y + i, Read<Vec>(x + i, Whole{}), stream);
  if (i < count) std::memcpy(y + i, x + i, (count - i) * sizeof(T));
}

template <class T>
MCO_INLINE void FillWithNan(T* head, int64_t head_dim) {
  ForLanes(head_dim,
           [&](int64_t i, auto lanes) MCO_LAMBDA { Store(head + i, Splat(__builtin_nanf("")), lanes); });
}

// Calls body(interleaved, head_dim, rotary_dim). The first is a constant, and for the usual whole heads so
// are the others, so that their loops unroll.
template <class Body>
void WithHeadForm(const RopeProblem& p, Body body) {
  const auto with_sizes = [&](auto interleaved) {
// A sanitizer takes minutes to compile the unrolled loops, and the general ones make the same accesses.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    const auto whole = [&](auto size) { body(interleaved, size, size); };
    if (p.rotary_dim == p.head_dim && p.head_dim == 128) return whole(std::integral_constant<int64_t, 128>{});
    if (p.rotary_dim == p.head_dim && p.head_dim == 64) return whole(std::integral_constant<int64_t, 64>{});
#endif
    body(interleaved, p.head_dim, p.rotary_dim);
  };
  p.interleaved ? with_sizes(std::true_type{}) : with_sizes(std::false_type{});
}

}  // namespace
}  // namespace mco
