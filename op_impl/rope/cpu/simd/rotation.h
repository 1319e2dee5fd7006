// The rotation of one head, and the walk over the heads of a block of tokens.
#pragma once

#include "op_impl/common/cpu/simd/vec.h"
#include "op_impl/rope/cpu/rope.h"

namespace mco {
namespace {

// In either direction, y = x * own + (x's partner) * other. A token's factors are worked out from its
// table rows once, for all heads. The formulas are in tiling/rope_shape.h.
template <class W>
void PrepareFactors(const RopeProblem& p, const W* cos, const W* sin, float* own, float* other) {
  const int64_t half = p.rotary_dim / 2;
  ForLanes(p.rotary_dim,
           [&](int64_t i, auto lanes) MCO_LAMBDA { Store(own + i, LoadNext(cos + i, lanes), lanes); });
  if (p.interleaved) {
    Vec signs;
    for (int lane = 0; lane < kLanes; ++lane) signs[lane] = lane % 2 == 0 ? -1 : 1;
    return ForLanes(p.rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA {
      const Vec forward = LoadNext(sin + i, lanes) * signs;
      Store(other + i, p.backward ? SwapNeighbours(forward) : forward, lanes);
    });
  }
  ForLanes(half, [&](int64_t i, auto lanes) MCO_LAMBDA {
    Store(other + (p.backward ? half : 0) + i, -LoadNext(sin + i, lanes), lanes);
    Store(other + (p.backward ? 0 : half) + i, LoadNext(sin + half + i, lanes), lanes);
  });
}

// Fills tokens.factors.
inline void PrepareBlock(const RopeArgs& args, const RopeTokens& tokens) {
  const RopeProblem p = args.problem;
  WithElement(args.table_element, [&](auto element) {
    const auto *cos = static_cast<const decltype(element)*>(args.cos),
               *sin = static_cast<decltype(cos)>(args.sin);
    for (int64_t i = 0; i < tokens.count; ++i) {
      if (tokens.rows[i] < 0) continue;
      const int64_t row = tokens.rows[i] * p.rotary_dim;
      float* own = tokens.factors + 2 * i * p.rotary_dim;
      PrepareFactors(p, cos + row, sin + row, own, own + p.rotary_dim);
    }
  });
}

// Calls put(offset, result, lanes) for the rotated channels, which get(offset, lanes) gives.
template <bool kInterleaved, class Get, class Put>
MCO_INLINE void Turn(const float* factors, int64_t rotary_dim, Get get, Put put) {
  const float *own = factors, *other = factors + rotary_dim;
  const auto mix = [&](int64_t i, Vec v, Vec partner, auto lanes) MCO_LAMBDA {
    put(i, Fma(v, Load(own + i, lanes), partner * Load(other + i, lanes)), lanes);
  };
  const int64_t half = rotary_dim / 2;
  ForLanes(kInterleaved ? rotary_dim : half, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec a = get(i, lanes), b = kInterleaved ? SwapNeighbours(a) : get(half + i, lanes);
    mix(i, a, b, lanes);
    if (!kInterleaved) mix(half + i, b, a, lanes);
  });
}

// Calls body(start, factors) for each head of the tokens in a tensor, in the order of memory.
// `factors` is null for a token that has no row of the tables.
template <class Body>
MCO_INLINE void ForHeads(const RopeProblem p, int tensor, const RopeTokens tokens, Body body) {
  const int64_t heads = p.heads[tensor], head_stride = p.heads_outside ? p.inner * p.head_dim : p.head_dim;
  int64_t starts[kRopeBlock];  // of each token's first head
  for (int64_t i = 0; i < tokens.count; ++i) {
    const int64_t token = tokens.first + i, inner = p.heads_outside ? token % p.inner : 0;
    starts[i] = ((token - inner) * heads + inner) * p.head_dim;
  }
  const int64_t slow = p.heads_outside ? heads : tokens.count, fast = p.heads_outside ? tokens.count : heads;
  for (int64_t a = 0; a < slow; ++a) {
    for (int64_t b = 0; b < fast; ++b) {
      const int64_t token = p.heads_outside ? b : a, head = p.heads_outside ? a : b;
      body(starts[token] + head * head_stride,
           tokens.rows[token] >= 0 ? tokens.factors + 2 * token * p.rotary_dim : nullptr);
    }
  }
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
    const auto whole = [&](auto size) { body(interleaved, size, size); };
    if (p.rotary_dim == p.head_dim && p.head_dim == 128) return whole(std::integral_constant<int64_t, 128>{});
    if (p.rotary_dim == p.head_dim && p.head_dim == 64) return whole(std::integral_constant<int64_t, 64>{});
    body(interleaved, p.head_dim, p.rotary_dim);
  };
  p.interleaved ? with_sizes(std::true_type{}) : with_sizes(std::false_type{});
}

}  // namespace
}  // namespace mco
